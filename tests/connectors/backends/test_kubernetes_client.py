import asyncio
import json
from contextlib import aclosing
from pathlib import Path

import pytest
from msgspec import Struct

from burnwarden.config.backends import KubernetesSettings
from burnwarden.connectors.errors import ConflictError, TemporaryError
from burnwarden.connectors.kubernetes import client as client_module
from burnwarden.connectors.kubernetes.client import (
    Client,
    RequestRejectedError,
    WatchChanged,
    WatchListed,
    WatchLost,
)
from burnwarden.connectors.kubernetes.objects import Object

MAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture
async def create_client():
    clients = []

    def create_client(kubeconfig, **settings):
        clients.append(Client(KubernetesSettings(kubeconfig=Path(kubeconfig), **settings)))
        return clients[-1]

    yield create_client
    for client in clients:
        await client.close()


def get_name(item):
    return item.metadata.name


def add_map(kubernetes, name, **data):
    return kubernetes.request("POST", MAPS, json={"metadata": {"name": name}, "data": data})


async def test_client_creates_reads_and_patches_objects_and_detects_conflict(kubernetes, create_client):
    client = create_client(kubernetes.kubeconfig)
    assert await client.get(f"{MAPS}/freeze", dict) is None
    created = await client.request("POST", MAPS, Object, {"metadata": {"name": "freeze"}})
    fenced = {"metadata": {"resourceVersion": created.metadata.resource_version}}
    await client.request("PATCH", f"{MAPS}/freeze", Object, fenced | {"data": {"a": "é"}})
    with pytest.raises(ConflictError):
        await client.request("PATCH", f"{MAPS}/freeze", Object, fenced | {"data": {"a": "late"}})
    assert (await client.get(f"{MAPS}/freeze", dict))["data"] == {"a": "é"}


async def test_a_list_goes_through_every_page(kubernetes, create_client, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    names = [add_map(kubernetes, f"m{n}")["metadata"]["name"] for n in range(5)]
    assert (await create_client(kubernetes.kubeconfig).list(MAPS, Object, get_name)).items == names


async def test_undecodable_object_does_not_hide_others(kubernetes, create_client):
    class WithData(Struct):
        data: dict[str, str]

    add_map(kubernetes, "empty")
    add_map(kubernetes, "full", a="1")
    assert (await create_client(kubernetes.kubeconfig).list(MAPS, WithData)).items == [WithData({"a": "1"})]


async def test_a_watch_is_renewed_without_listing_again(kubernetes, create_client):
    add_map(kubernetes, "first")
    client = create_client(kubernetes.kubeconfig, watch_timeout=1)
    async with aclosing(client.watch(MAPS, Object, get_name)) as watch:
        assert (await anext(watch)).items == ["first"]
        waiting = asyncio.ensure_future(anext(watch))
        await asyncio.sleep(1.5)  # past the end of the first watch request
        add_map(kubernetes, "second")
        assert await waiting == WatchChanged("second")
        kubernetes.delete(f"{MAPS}/first")
        assert await anext(watch) == WatchChanged("first", deleted=True)


async def test_unresponsive_watch_connection_is_detected(kubernetes, create_client):
    client = create_client(kubernetes.kubeconfig, watch_timeout=1, timeout=1)
    async with aclosing(client.watch(MAPS, Object, get_name)) as watch:
        while not isinstance(await anext(watch), WatchListed):
            pass
        kubernetes.suspend()
        assert isinstance(await anext(watch), WatchLost)
        with pytest.raises(TemporaryError) as caught:
            await client.request("POST", MAPS, Object, {"metadata": {"name": "x"}}, dryRun="All")
        assert caught.value.unknown
        kubernetes.resume()
        add_map(kubernetes, "meanwhile")
        while not isinstance(listed := await anext(watch), WatchListed):
            pass
        assert listed.items == ["meanwhile"]


async def test_an_expired_version_leads_to_a_fresh_list(kubernetes, create_client, monkeypatch):
    client = create_client(kubernetes.kubeconfig)
    real = client.list
    old = add_map(kubernetes, "earlier")["metadata"]["resourceVersion"]
    add_map(kubernetes, "later")
    kubernetes.restart()  # it keeps no history from before its start

    async def list_with_old_version(*args):
        monkeypatch.undo()
        return WatchListed((await real(*args)).items, old)

    monkeypatch.setattr(client, "list", list_with_old_version)
    async with aclosing(client.watch("/api/v1/nodes", Object, get_name)) as watch:
        await anext(watch)
        assert "410" in str((await anext(watch)).error)
        kubernetes.add_node("gpu-1")
        assert (await anext(watch)).items == ["gpu-1"]


async def test_a_missing_permission_is_named(kubernetes, create_client):
    with pytest.raises(RequestRejectedError, match=r'403.*cannot list resource "nodes"'):
        await create_client(kubernetes.create_service_account("nobody")).list("/api/v1/nodes", Object)


async def test_a_rejected_token_is_read_again(kubernetes, create_client):
    client = create_client(kubernetes.write_kubeconfig("rotating", "expired"))
    with pytest.raises(TemporaryError, match="401"):
        await client.list(MAPS, Object)
    kubernetes.write_kubeconfig("rotating", kubernetes.token)
    assert (await client.list(MAPS, Object)).items == []


async def test_a_credential_plugin_that_fails_once_is_run_again(kubernetes, create_client, tmp_path):
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    answer = tmp_path / "answer"
    config = json.loads(kubernetes.write_kubeconfig("plugin", "").read_text())
    config["users"][0]["user"] = {
        "exec": {"apiVersion": kind["apiVersion"], "command": "cat", "args": [str(answer)]}
    }
    (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
    client = create_client(file)
    with pytest.raises(TemporaryError, match="no credentials"):
        await client.list(MAPS, Object)
    answer.write_text(json.dumps(kind | {"status": {"token": kubernetes.token}}))
    assert (await client.list(MAPS, Object)).items == []


async def test_edited_kubeconfig_cannot_change_server(kubernetes, create_client):
    client = create_client(kubernetes.write_kubeconfig("moving", "expired"))
    with pytest.raises(TemporaryError, match="401"):
        await client.list(MAPS, Object)
    kubernetes.write_kubeconfig("moving", kubernetes.token, server=kubernetes.etcd.url)
    with pytest.raises(TemporaryError, match="another server"):
        await client.list(MAPS, Object)


async def test_a_missing_kubeconfig_does_not_fall_back_to_another(
    kubernetes, create_client, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(kubernetes.kubeconfig))
    with pytest.raises(TemporaryError, match="does not exist"):
        await create_client(tmp_path / "absent").list(MAPS, Object)


@pytest.mark.parametrize(
    "text",
    [
        "users: [{name: a, user: {token: hunter2}\n",
        json.dumps({"current-context": "a", "contexts": [{"name": "a", "token": "hunter2"}]}),
    ],
)
async def test_a_broken_kubeconfig_is_named_and_not_quoted(create_client, tmp_path, text):
    (file := tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(TemporaryError, match=r"cannot use .*kubeconfig") as caught:
        await create_client(file).list(MAPS, Object)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("keys", [{}, {"kubeconfig": Path("k"), "in_cluster": True}])
def test_the_settings_must_name_one_cluster(keys):
    with pytest.raises(ValueError, match="name the cluster"):
        KubernetesSettings(**keys)
