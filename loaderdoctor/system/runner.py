"""Runs the user's command under a plan, and hands back what was recorded."""

import contextlib
import linecache
import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from itertools import starmap
from pathlib import Path

from loaderdoctor.config.options import Config
from loaderdoctor.errors import OwnFault, UsageError
from loaderdoctor.measure.recording import Frame, Obstruction, Recording, Stack
from loaderdoctor.probe.protocol import events
from loaderdoctor.probe.protocol.folder import OWN_FAULT
from loaderdoctor.probe.protocol.marks import is_user_file
from loaderdoctor.probe.protocol.plan import AUDIT, SURVEY, Plan
from loaderdoctor.probe.protocol.rows import StallRow
from loaderdoctor.record import secrets
from loaderdoctor.record.result import GuardReport
from loaderdoctor.record.version import Version
from loaderdoctor.system import scratch
from loaderdoctor.system.cgroups import Cgroups
from loaderdoctor.system.checkout import Checkout, copy_into
from loaderdoctor.system.command import Command, parse_command
from loaderdoctor.system.environment import compile_probe, complete, trial_environment
from loaderdoctor.system.guard.network import held_back
from loaderdoctor.system.guard.writable import Guard
from loaderdoctor.system.launch import Launch
from loaderdoctor.system.streams import ReplayedInput
from loaderdoctor.system.supervisor import Supervisor


class ScriptRunner:
    """A plan may leave the script running for the next one. Never are two copies of it up at once."""

    def __init__(
        self,
        command: Command,
        config: Config,
        stdin: ReplayedInput | None = None,
        checkout: Checkout | None = None,
    ) -> None:
        if sys.platform == "win32":
            raise UsageError("Trials need Linux or macOS. On Windows, run loaderdoctor inside WSL.")
        compile_probe()
        self._command = command
        self._config = config
        self._input = stdin or ReplayedInput(None)
        self._checkout = checkout
        self._variables: Mapping[str, str | None] = {}
        self._version: Version | None = None
        self._of_the_version = contextlib.ExitStack()
        self._place_for_copies = scratch.new_path()
        self._cgroups = Cgroups()
        self.guard = Guard(config, command.typed)
        self._launch: Launch | None = None
        self._supervisor: Supervisor | None = None

    def would_start(self, plan: Plan, version: Version | None = None) -> bool:
        """An audit always does, since the script's set-up must be seeded too."""
        running = self._supervisor
        if running is None or not plan.stays or plan.mode == AUDIT or version is not self._version:
            return True
        if plan.mode == SURVEY:
            return plan.loader not in running.can_survey
        return plan.settings.get("env") != running.started_with.settings.get("env")

    def run(
        self, plan: Plan, seconds: float, alive: Callable[[str], None], version: Version | None = None
    ) -> Recording:
        try:
            if version is not self._version:
                self.close()
                self._enter(version)
            recording = self._run(plan, seconds, alive)
            if self._version and self._version.files and self._checkout:
                recording.name_as_in(str(self._checkout.copy), str(self._checkout.repository))
            return recording
        finally:
            if self._launch is None:
                self._of_the_version.close()

    def _enter(self, version: Version | None) -> None:
        """It stays in force for as long as a live script of it is up."""
        if version is None:
            return
        self._of_the_version.callback(self._leave, self._command, self._checkout)
        self._version, self._variables = version, version.variables
        if version.files:
            place = self._of_the_version.enter_context(scratch.folder_at(self._place_for_copies))
            self._checkout = copy_into(place, version)
        if version.typed is not None:
            self._command = parse_command(version.typed, self._config.python)

    def _leave(self, command: Command, checkout: Checkout | None) -> None:
        self._command, self._checkout, self._variables, self._version = command, checkout, {}, None

    @property
    def _working_folder(self) -> Path:
        return self._checkout.working_folder if self._checkout else Path.cwd()

    def _run(self, plan: Plan, seconds: float, alive: Callable[[str], None]) -> Recording:
        began = time.monotonic()
        try:
            recording = self._supervise(plan, began + seconds, alive)
            restarts = 0
            while recording.obstruction and recording.obstruction.is_lifted:
                recording, restarts = self._supervise(plan, began + seconds, alive), restarts + 1
            recording.restarts = restarts
        except BaseException:
            self._abandon()
            raise
        self._add_sampled_lines(recording)
        secrets.remember_files(event.file for event in recording.of(events.ConfigRead))
        recording.seconds = time.monotonic() - began
        return recording

    def close(self) -> None:
        """Ends a live script."""
        with self._of_the_version:
            self._stop()

    def _stop(self) -> None:
        try:
            if self._launch and self._supervisor:
                self._end(self._launch, self._supervisor, Recording())
        finally:
            self._abandon()

    def guard_report(self) -> GuardReport:
        return self.guard.report()

    def _supervise(self, plan: Plan, deadline: float, alive: Callable[[str], None]) -> Recording:
        if starts := self.would_start(plan, self._version):
            self._stop()
            self._start(plan)
        launch, supervisor = self._launch, self._supervisor
        assert launch and supervisor
        if not starts:
            supervisor.turn_to(self._placed(plan, launch.folder, supervisor.plan.warden))
            launch.send_plan(supervisor.plan)
        supervisor.watch(deadline, alive)
        recording = supervisor.recording
        if supervisor.goes_on:
            recording.events += supervisor.reader.take()
        else:
            self._end(launch, supervisor, recording)
        return recording

    def _placed(self, plan: Plan, folder: str, warden: int) -> Plan:
        guard = self.guard
        plan = plan._replace(folder=folder, host=os.uname().nodename, warden=warden, tracer=os.getpid())
        plan = plan._replace(confiner=guard.confiner(folder))
        if self._checkout:
            plan = plan._replace(moved=[str(self._checkout.repository), str(self._checkout.copy)])
        placeholders = guard.allowed.placeholders
        return complete(
            plan._replace(writable=guard.writable(), overlays=guard.overlays, placeholders=placeholders)
        )

    def _start(self, plan: Plan) -> None:
        argv, checkout = self._command.argv, self._checkout
        self._launch = launch = Launch(self._input, checkout.working_folder if checkout else None)
        warden = launch.wait_until_ready()
        self.guard.prepare(launch.folder, self._version, compares_data=plan.mode == AUDIT)
        plan = self._placed(plan, launch.folder, warden.pid)
        if checkout:
            checkout.link(plan.writable or [])
            argv = list(map(checkout.moved, argv))
        environment = {
            **trial_environment(plan, self.guard),
            **({"PWD": str(checkout.working_folder)} if checkout else {}),
            **self._variables,
        }
        environment = {name: value for name, value in environment.items() if value is not None}
        self._supervisor = Supervisor(plan, launch.channel, warden, self._config.hang_timeout, self._cgroups)
        launch.channel.send(argv=argv, env=environment, confinement=self.guard.confinement())

    def _end(self, launch: Launch, supervisor: Supervisor, recording: Recording) -> None:
        launch.stop(supervisor.seen)
        recording.events += supervisor.reader.take()
        stdout, stderr = launch.stdout.text(), launch.stderr.text()
        recording.stdout, recording.stderr = stdout, stderr
        secrets.remember_text(f"{stdout}\n{stderr}")  # only its last lines are kept
        # A wrapper may have sent the script's errors to stdout.
        self._settle_guard(launch, supervisor, recording, stderr if stderr.strip() else stdout)
        if supervisor.trial.outsiders:
            self.guard.note_outsiders()
        self._abandon()
        for line in f"{stderr}\n{stdout}".splitlines():
            if line.startswith(OWN_FAULT):
                raise OwnFault(line)

    def _settle_guard(
        self, launch: Launch, supervisor: Supervisor, recording: Recording, output: str
    ) -> None:
        guard = self.guard
        scene = guard.scene(launch.folder, self._working_folder)
        # A wrapper's own status is often that of its last command, so no loop at all is a failure too.
        failed = recording.ending == "exited" and (
            recording.exit_status or not recording.of(events.PassBegan)
        )
        suspects = [path for event in recording.of(events.Suspects) for path in event.paths]
        cause = scene.cause(output, recording.exit_status, suspects) if failed else None
        made_room = guard.can_make_room(scene, [*filter(None, [cause]), *scene.refusals(output)])
        made_room &= not recording.of(events.JoinedCluster)  # such a script is started only once
        if cause:
            recording.obstruction = guard.obstruction(scene, cause)._replace(is_lifted=made_room)
        requests = guard.note_network(launch.folder)
        if failed and not (cause and cause.is_certain and not any(one.stops for one in requests)):
            recording.obstruction = held_back.obstruction(requests, output) or recording.obstruction
        in_set_up = failed and supervisor.loop_began == math.inf and not recording.of(events.JoinedCluster)
        is_explained = recording.obstruction and recording.obstruction.is_certain
        if in_set_up and not is_explained and guard.reuse.has_misled_the_script():
            recording.obstruction = Obstruction("kept an earlier trial's files", "", is_lifted=True)
        if not (recording.obstruction and recording.obstruction.is_lifted):
            guard.collect(launch.folder, scene, output, supervisor.loop_began)

    def _abandon(self) -> None:
        launch, self._launch, self._supervisor = self._launch, None, None
        if launch is not None:
            launch.close()
            self.guard.allowed.remove_empty_placeholders()

    def _add_sampled_lines(self, recording: Recording) -> None:
        last_look = max({event.pid: event.time for event in recording.of(events.Look)}.values(), default=0)
        recording.sampled += [
            Stack(event.pid, tuple(starmap(Frame, stack["frames"])), stack["weight"])
            for event in recording.of(events.Stacks)
            if event.time > last_look
            for stack in event.stacks
        ]
        lines = {(frame.file, frame.line) for stack in recording.sampled for frame in stack.frames}
        for file, line in lines | {(row.file, row.line) for _, row in recording.rows(StallRow)}:
            if is_user_file(file):
                recording.source_lines[file, line] = linecache.getline(file, line).strip()[:200]
