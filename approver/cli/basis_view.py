"""How a command says what it judged by."""

from approver.ops.scene import Basis


def basis_fields(basis: Basis, dumped_at: str = "") -> list[tuple[str, str]]:
    return [
        *([("Dump", f"judged as of {dumped_at}")] if dumped_at else []),
        ("Approver", f"Deployment {basis.deployment}" if basis.deployment else "none found"),
        ("Config", basis.config),
        ("Machines", basis.machines),
        *(("Note", note) for note in basis.notes),
    ]
