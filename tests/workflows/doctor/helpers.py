import json

from click.testing import CliRunner

from burnwarden.cli.main import main
from tests.support.processes import create_temporary_directory


def run_command(name, config, *args):
    file = create_temporary_directory("doctor") / "burnwarden.yaml"
    file.write_text(json.dumps(config))
    return CliRunner().invoke(main, [name, "--config", str(file), *args], catch_exceptions=False)


class DoctorReport:
    """The output of `burnwarden doctor` for a configuration with the given top-level keys."""

    def __init__(self, *args, **config):
        result = run_command("doctor", config, "--json", *args)
        self.exit_code = result.exit_code
        self.findings = json.loads(result.stdout)["findings"]

    def get_messages(self, state, check):
        """Return the details and suggested fixes of the findings with this `state` and `check`."""
        findings = [
            finding for finding in self.findings if (finding["state"], finding["check"]) == (state, check)
        ]
        return "\n".join(f"{finding['detail']} {finding['mend']}" for finding in findings)

    def list_problems(self, *areas):
        return sorted(
            (finding["state"], finding["check"])
            for finding in self.findings
            if finding["area"] in areas and finding["state"] in ("warning", "failed")
        )
