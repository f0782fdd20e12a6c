from typer import Exit

from mammokit import api


def command() -> None:
    """Check the decoders, the cache and the model runtime."""
    checks = api.doctor()
    for check in checks:
        status = "ok" if check.passed else "FAILED" if check.required else "absent"
        print(f"{status:7}{check.name}: {check.detail}")
    if any(check.required and not check.passed for check in checks):
        raise Exit(1)
