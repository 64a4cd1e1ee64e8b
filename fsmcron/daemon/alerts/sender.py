"""Deliver a batch of alerts: `python -m fsmcron.daemon.alerts.sender < BATCH`.

Destinations are served side by side, so that a dead one holds up no other, and each gets its
alerts in order.
"""

import fcntl
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from zlib import crc32

import msgspec

from fsmcron.agents.run_files import ANSWER_FILE
from fsmcron.agents.task import task_in
from fsmcron.base.children import ChildFailed
from fsmcron.base.home import Home, private
from fsmcron.base.regular import regular
from fsmcron.base.text import ESCAPES, plain
from fsmcron.base.threads import Blocked, ask
from fsmcron.core.inputs import AlertResult
from fsmcron.core.values import Alert
from fsmcron.daemon.alerts import channels
from fsmcron.daemon.alerts.dispatcher import BATCH_SECONDS, SEND_SECONDS, Batch, Message
from fsmcron.keeper.output import mask

ANSWER_BYTES = 64 * 1024


def deliver(batch: Batch) -> list[AlertResult]:
    names = list(dict.fromkeys(name for message in batch.messages for name in message.alert.to))
    with ThreadPoolExecutor(len(names)) as pool:
        errors = dict(zip(names, pool.map(lambda name: _serve(batch, name), names), strict=True))
    results = []
    for id in (message.alert.id for message in batch.messages):
        failed = {name: errors[name][id] for name in names if id in errors[name]}
        permanent = tuple(n for n, why in failed.items() if isinstance(why, channels.Undeliverable))
        results.append(AlertResult(id, {name: str(why) for name, why in failed.items()}, permanent))
    return results


def _serve(batch: Batch, name: str) -> dict[int, ChildFailed]:
    """The error for each alert that did not reach this destination."""
    errors, began, is_dead = {}, time.monotonic(), False
    for message in (each for each in batch.messages if name in each.alert.to):
        asked = time.monotonic()
        try:
            if is_dead or asked - began > BATCH_SECONDS:
                raise ChildFailed("it was too slow to take the alerts before this one")
            _send_once(batch, name, message)
        except ChildFailed as error:
            errors[message.alert.id] = error
            is_dead |= time.monotonic() - asked >= SEND_SECONDS
    return errors


def _send_once(batch: Batch, name: str, message: Message) -> None:
    """A sender can outlive its daemon, and the next daemon then asks again; hence receipts."""
    home, alert, receipt = Home(batch.home), message.alert, None
    which = crc32(msgspec.json.encode([name, msgspec.structs.replace(alert, to=())]))
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is no reason to keep quiet
            for folder in (home.cache, home.receipts):
                os.makedirs(folder, 0o700, exist_ok=True)
            path = f"{home.receipts}/{alert.id}.{which:08x}"
            receipt = stack.enter_context(open(path, "ab", 0, opener=private))
            fcntl.flock(receipt, fcntl.LOCK_EX)
            if os.fstat(receipt.fileno()).st_size:
                return
        channels.send(name, batch.destinations.get(name), _worded(home, message))
        if receipt:
            with suppress(OSError):
                receipt.write(b"sent")


def _worded(home: Home, message: Message) -> Alert:
    alert, answer = message.alert, ""
    if alert.with_answer and alert.run:
        with suppress(Blocked):  # the run may have left anything in its folder
            answer = ask(_answer, home.run_folder(alert.run))
    text = "\n\n".join(filter(None, (alert.text, mask(answer, message.credentials))))
    return msgspec.structs.replace(alert, title=plain(alert.title), text=plain(text, lines=True))


def _answer(folder: str) -> str:
    """An agent's answer from its start, or the end of a command's output."""
    is_agent = task_in(folder) is not None
    try:
        with open(
            f"{folder}/{ANSWER_FILE if is_agent else 'output'}", "rb", opener=regular
        ) as file:
            extra = max(os.fstat(file.fileno()).st_size - ANSWER_BYTES, 0)
            data = os.pread(file.fileno(), ANSWER_BYTES, 0 if is_agent else extra)
    except OSError:
        return ""
    text = re.sub(ESCAPES, "", data.decode(errors="replace")).strip()
    if not extra:
        return text
    return f"{text}…" if is_agent else f"…{text}"


if __name__ == "__main__":
    results = deliver(msgspec.json.decode(sys.stdin.buffer.read(), type=Batch))
    sys.stdout.buffer.write(msgspec.json.encode(results))
    sys.stdout.flush()
    os._exit(0)  # apprise may have left a thread waiting on a server that never answers
