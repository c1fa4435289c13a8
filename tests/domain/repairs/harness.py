"""A simulated fleet whose tasks run until the test reports their results."""

from itertools import count

from msgspec import structs

from burnwarden.domain.incidents import events
from burnwarden.domain.policy import Guards, Repairs
from burnwarden.domain.repairs.tasks import BUNDLED_TASK_NAMES, TaskDefinition, TaskOutcome, TaskResult
from burnwarden.domain.units import MINUTE, Share
from tests.domain.incidents.harness import Cluster

TASK_TIMEOUT = 30 * MINUTE
GSP_TIMEOUT = {"alertname": "GpuXidFatal", "severity": "critical", "xid": "119"}
NOT_READY = {"alertname": "GpuNodeNotReady", "severity": "critical"}
NODE = "gpu-1"


class RepairCluster(Cluster):
    def __init__(self, *, tasks=BUNDLED_TASK_NAMES, executor="webhook", limits=None, **options):
        guards = Guards(max_out=Share("100%"), max_new=Share("100%"))
        super().__init__(guards=guards, repairs=Repairs(**limits or {}), **options)
        self.context.tasks = {
            name: TaskDefinition(name=name, timeout=TASK_TIMEOUT, reboots=name == "reboot", executor=executor)
            for name in tasks
        }
        for node in list(self.fleet.nodes.values()):
            self.fleet.put(structs.replace(node, allocatable_gpus=node.gpus, boot_id="first"))
        self.tasks.on_start = lambda incident, run: None
        self._boot_numbers = count()

    def list_started(self, node=NODE):
        return [run.task for incident, run in self.tasks.started_runs if incident.subject == node]

    def list_running_nodes(self):
        return [incident.subject for incident, run in self.tasks.started_runs if run.is_active]

    def get_run(self, node=NODE):
        return self.get_incident(node).task_runs[-1]

    def report_result(self, outcome="succeeded", node=NODE, *, output="", run=None):
        self.wait(1)
        run = run or self.get_run(node)
        result = TaskResult(TaskOutcome(outcome), f"{run.task} said {outcome}", output)
        self.send_to_incident(self.get_incident(node), events.TaskReported(run.number, result, "automation"))

    def reboot_node(self, node=NODE, *, ready=True):
        self.wait(1)
        self.change_node(node, boot_id=f"boot-{next(self._boot_numbers)}", ready=ready)

    def pass_tasks(self, *names, node=NODE):
        """Assert that the tasks `names` run next, in this order, and let each succeed."""
        for name in names:
            run = self.get_run(node)
            assert (run.task, run.state) == (name, "running")
            if run.reboots:
                self.reboot_node(node)
            self.report_result(node=node, run=run)

    def list_ticket_texts(self):
        return [action.reason for action in self.list_actions("ticket")]
