"""The lines with which a command says which approver, config and Machines it used."""

from approver.commands.pause import how_to_resume
from approver.commands.setup import EffectiveConfig


def effective_config_fields(config: EffectiveConfig, dumped_at: str = "") -> list[tuple[str, str]]:
    approver = f"Deployment {config.deployment}" if config.deployment else "no Deployment found"
    return [
        *([("Dump", f"evaluated as of {dumped_at}")] if dumped_at else []),
        ("Approver", "the one in this pod" if config.in_pod else approver),
        ("Config", config.config),
        ("Machines", config.machines),
        *([("Inventory", config.inventory)] if config.inventory else []),
        *(("Note", note) for note in config.notes),
    ]


def pause_field(
    paused: bool | None, config: EffectiveConfig, is_dump: bool = False
) -> tuple[str, str]:
    """Says where it looked, because a mistyped namespace has no pause either."""
    if paused is None and is_dump:
        return "Paused", "unknown (the dump lacks the approver's ConfigMaps)"
    if paused is None and not config.namespace:
        return "Paused", "unknown (the approver was not found)"
    where = f"in namespace {config.namespace}" if config.namespace else "in any namespace"
    words = {
        True: f"YES: nothing is approved. {how_to_resume(config.namespace)}",
        False: f"no (checked {where})",
        None: f"unknown (ConfigMaps could not be read {where})",
    }
    return "Paused", words[paused]
