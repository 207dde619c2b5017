"""Runs `demo`."""

import sys

from approver.commands.demo.flags import Options
from approver.commands.demo.view import DemoView
from approver.errors import EXIT_ERROR
from approver.sandbox import entry
from approver.sandbox.control_plane import ControlPlane
from approver.sandbox.errors import SandboxError
from approver.sandbox.scenarios import backlog, bare_metal, fleet, identity, outage, scale_up

SCRIPTS = {
    "scale-up": scale_up.script,
    "outage": outage.script,
    "backlog": backlog.script,
    "bare-metal": bare_metal.script,
    "fleet": fleet.script,
    "identity": identity.script,
}


def run(options: Options) -> int:
    try:
        return entry.run(_play(options))
    except SandboxError as error:
        print(f"machine-approver demo: {error}", file=sys.stderr)
        return 128 + error.signal if isinstance(error, entry.StoppedError) else EXIT_ERROR


async def _play(options: Options) -> int:
    view, script = DemoView(), SCRIPTS[options.scenario](options.nodes)
    view.introduce(script)
    signer = not script.starts_own_signer
    async with ControlPlane.start(signer=signer, single_ca=script.single_ca) as plane:
        with view.progress(script.steps) as show_progress:
            report = await script.replay(plane, options.nodes, show_progress)
    view.summarize(report, script.success)
    return EXIT_ERROR if report.faults else 0
