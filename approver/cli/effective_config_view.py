"""How a command says what it judged by."""

from approver.commands.setup import EffectiveConfig


def effective_config_fields(basis: EffectiveConfig, dumped_at: str = "") -> list[tuple[str, str]]:
    return [
        *([("Dump", f"judged as of {dumped_at}")] if dumped_at else []),
        ("Approver", f"Deployment {basis.deployment}" if basis.deployment else "none found"),
        ("Config", basis.config),
        ("Machines", basis.machines),
        *(("Note", note) for note in basis.notes),
    ]


def pause_field(paused: bool | None, basis: EffectiveConfig) -> tuple[str, str]:
    """It says where it looked: in a mistyped namespace there is no pause either."""
    where = f"in namespace {basis.namespace}" if basis.namespace else "in any namespace"
    words = {True: "YES: nothing is approved", False: f"no, {where}", None: "unknown"}
    return "Paused", words[paused]
