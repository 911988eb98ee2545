from typing import Annotated

import typer


def machine(json: Annotated[bool, typer.Option("--json", help="Print the facts as JSON.")] = False) -> None:
    """Show the CPUs, thread variables, shared memory, limits and GPUs here."""
    from loaderdoctor.report import tables
    from loaderdoctor.report.terminal import new_console, show_table
    from loaderdoctor.system.machine import describe_machine

    facts = describe_machine()
    if json:
        print(facts.model_dump_json(indent=2))
    else:
        show_table(new_console(), tables.machine(facts), header=False)
