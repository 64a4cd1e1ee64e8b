"""A keeper's life: lay out the run's folder, run the child, and write the result."""

import errno
import os
import signal
import time
from contextlib import suppress
from typing import Any

from fsmcron.base import limits
from fsmcron.base.regular import regular
from fsmcron.keeper import evidence, journal
from fsmcron.keeper.child import Child
from fsmcron.keeper.output import Output, copied_secrets, excerpt, mask
from fsmcron.keeper.screen import Screen
from fsmcron.keeper.spec import GATE_OUTPUT, MASKED_GATE_OUTPUT, FileContent, StepSpec

PATTERN_SECONDS = 10
REPORT_TEXTS = ("answer", "detail", "denied")


def keep(
    spec: StepSpec, journal_fd: int, environment: dict[str, str], screen: Screen | None = None
) -> bool:
    """True if nothing of the child is left in this process, so that it could keep another."""
    try:
        result, is_clean = _run(spec, journal_fd, environment, screen)
    except (OSError, ValueError) as error:
        result, is_clean = cannot_start(spec, error), False
    except Exception as error:
        write_crash(spec, journal_fd, error)
        return False
    write_result(journal_fd, result)
    return is_clean


def environment_for(spec: StepSpec, inherited: dict[str, str]) -> dict[str, str]:
    merged = inherited | spec["env"]
    return {name: value for name, value in merged.items() if value is not None}


def lay_out(spec: StepSpec) -> None:
    folder = spec["folder"]
    for path in (folder, spec["state_folder"]):
        try:
            os.mkdir(path, 0o700)
        except FileExistsError:
            pass
        except FileNotFoundError:
            os.makedirs(path, 0o700, exist_ok=True)
    contents: dict[str, list[FileContent]] = {}
    for name, content in spec["files"].items():
        if content is None:
            with suppress(FileNotFoundError):
                os.unlink(f"{folder}/{name}")
        else:
            contents[name] = [content]
    for name, parts in (contents | spec.get("joined", {})).items():
        if "/" in name:
            os.makedirs(os.path.dirname(f"{folder}/{name}"), 0o700, exist_ok=True)
        _write(f"{folder}/{name}", parts)


def cannot_start(spec: StepSpec, error: Exception) -> dict[str, Any]:
    cause = str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return {"spawn_error": excerpt(cause, spec["secrets"])}


def write_crash(spec: StepSpec, journal_fd: int, error: Exception) -> None:
    """It is no result, so whoever finds it still ends what the keeper has left running."""
    with suppress(OSError):
        journal.append(
            journal_fd, crash=excerpt(f"{type(error).__name__}: {error}", spec["secrets"])
        )


def write_result(journal_fd: int, result: dict[str, Any]) -> None:
    """On a full disk, hold on to the result, and so to the lock, until there is room for it."""
    result["ended"] = round(time.time(), 3)
    while True:
        try:
            return journal.append(journal_fd, result=result)
        except OSError as error:
            if error.errno not in (None, errno.ENOSPC, errno.EDQUOT):
                raise
            time.sleep(0.5)


def _run(
    spec: StepSpec, journal_fd: int, environment: dict[str, str], screen: Screen | None
) -> tuple[dict[str, Any], bool]:
    is_gate, folder = spec.get("is_gate"), spec.get("folder")
    if folder and not screen:
        lay_out(spec)
    path = f"{folder}/{spec['output']}" if folder else None
    # The run must read a gate's output as it was printed, so that is masked only afterwards.
    out = Output(path, spec.get("output_bytes"), () if is_gate else spec["masked"])
    # A gate's stdout is its answer, and whether it wrote to stderr is part of it.
    err = Output(None) if is_gate else out
    child = Child(spec, journal_fd, out, err, screen)
    result = child.run(environment)
    out.close()
    if "secrets_file" in spec:  # the step may only just have made it
        secrets = (*spec["secrets"], *copied_secrets(spec["secrets_file"]))
        spec["secrets"] = sorted(secrets, key=len, reverse=True)
    if path and "answer" in spec:
        with suppress(OSError), open(path, "rb", opener=regular) as file:
            file.seek(0 if out.loss else out.start)
            _write(f"{folder}/{spec['answer']}", [file.read()])
    result |= _evidence(
        spec, out.tail(), journal.read(journal_fd).get("report") if spec.get("is_agent") else None
    )
    if err is not out:
        result["stderr"] = excerpt(err.tail(), spec["secrets"])
    if folder:
        if is_gate:
            with suppress(OSError):
                _publish_gate_output(folder, spec["masked"])
            if out.loss:  # the run would see a part, and the cursor would pass the rest
                result["bad_output"] = f"its output could not be kept whole: {out.loss}"
        result |= _offered_cursor(f"{folder}/cursor", spec["credentials"])
    return result, child.is_clean


def _evidence(spec: StepSpec, output: str, report: dict[str, Any] | None) -> dict[str, Any]:
    secrets = spec["secrets"]
    found: dict[str, Any] = {}
    if report is None:
        found["output"] = excerpt(output, secrets)
        if spec.get("has_markers") and (marker := evidence.last_line_marker(output)):
            found["marker"] = mask(marker, secrets)[: limits.EXCERPT_CHARS]
    else:
        output = report.get("answer", "")
        texts = {name: excerpt(report[name], secrets) for name in REPORT_TEXTS if report.get(name)}
        warnings = [excerpt(warning, secrets) for warning in report.get("warnings", ())[:10]]
        found["report"] = report | texts | {"warnings": warnings}
    signal.alarm(PATTERN_SECONDS)  # a pattern can take for ever; the run is then lost, not hung
    wanted = spec.get("skip_when"), spec.get("patterns")
    matched = evidence.matching_line(output, *wanted, is_agent=report is not None)
    signal.alarm(0)
    if matched is not None:
        found["matched"] = mask(matched, secrets)[: limits.EXCERPT_CHARS]
    return found


def _publish_gate_output(folder: str, credentials: list[str]) -> None:
    os.replace(f"{folder}/{GATE_OUTPUT}", f"{folder}/gate-output")
    with suppress(FileNotFoundError):
        os.unlink(f"{folder}/{MASKED_GATE_OUTPUT}")
    with open(f"{folder}/gate-output", "rb", opener=regular) as file:
        data = file.read() if credentials else b""
    if any(os.fsencode(each) in data for each in credentials):
        masked = Output(f"{folder}/{MASKED_GATE_OUTPUT}", credentials=credentials)
        masked.write(data)
        masked.close()


def _offered_cursor(path: str, credentials: list[str]) -> dict[str, str]:
    if not os.path.isfile(path):
        return {}
    try:
        with open(path, "rb") as file:
            data = file.read(limits.CURSOR_BYTES + 1)
        if len(data) > limits.CURSOR_BYTES or b"\0" in data:
            raise ValueError(f"it must be text of at most {limits.CURSOR_BYTES // 1024} KiB")
        cursor = data.decode().strip()
        if any(each in cursor for each in credentials):
            os.unlink(path)
            raise ValueError("it holds a credential, and a cursor is logged")
    except (OSError, ValueError) as error:
        return {"bad_cursor": f"offered a cursor that cannot be saved: {error}"}
    return {"cursor": cursor} if cursor else {}


def _stored_payload(path: str, start: int = 0, size: int = -1) -> bytes:
    with open(path, "rb", opener=regular) as file:
        file.seek(start)
        # A payload from log format 1 has no prefix in its name, and may always have been empty.
        if len(data := file.read(size)) >= max(size, 1):
            return data
        if not os.path.basename(path).startswith("fsmcron-"):
            return data
    raise OSError(errno.ENODATA, "the payload's file has been emptied", path)


def _write(path: str, parts: list[FileContent]) -> None:
    """Join contents and files, each on lines of its own; a lone part is kept byte for byte."""
    fd = regular(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        for part in parts:
            if isinstance(part, str):
                part = _stored_payload(part)
            elif not isinstance(part, bytes):
                part = _stored_payload(*part)
            if len(parts) > 1 and not part.endswith(b"\n"):
                part += b"\n"
            while part:
                part = part[os.write(fd, part) :]
    finally:
        os.close(fd)
