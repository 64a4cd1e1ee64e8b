"""Deliver a round of alerts: `python -m fsmcron.alerts.courier < ROUND`.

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

from fsmcron.agents.task import ANSWER_FILE, task_in
from fsmcron.alerts import channels
from fsmcron.alerts.letter import ROUND_SECONDS, SEND_SECONDS, Letter, Round, receipts_folder
from fsmcron.cli.view import plain
from fsmcron.core.inputs import Deliver
from fsmcron.core.values import Alert
from fsmcron.home import Home, private
from fsmcron.keeper.output import ESCAPES, mask
from fsmcron.runtime.errand import Failed

ANSWER_BYTES = 64 * 1024


def deliver(round: Round) -> list[Deliver]:
    names = list(dict.fromkeys(name for letter in round.letters for name in letter.alert.to))
    with ThreadPoolExecutor(len(names)) as pool:
        errors = dict(zip(names, pool.map(lambda name: _serve(round, name), names), strict=True))
    ids = (letter.alert.id for letter in round.letters)
    return [Deliver(id, {n: errors[n][id] for n in names if id in errors[n]}) for id in ids]


def _serve(round: Round, name: str) -> dict[int, str]:
    """The error for each alert that did not reach this destination."""
    errors, began, is_dead = {}, time.monotonic(), False
    for letter in (each for each in round.letters if name in each.alert.to):
        asked = time.monotonic()
        try:
            if is_dead or asked - began > ROUND_SECONDS:
                raise Failed("it was too slow to take the alerts before this one")
            _send_once(round, name, letter)
        except Failed as error:
            errors[letter.alert.id] = str(error)
            is_dead |= time.monotonic() - asked >= SEND_SECONDS
    return errors


def _send_once(round: Round, name: str, letter: Letter) -> None:
    """A courier can outlive its daemon, and the next daemon then asks again; hence receipts."""
    home, alert, receipt = Home(round.home), letter.alert, None
    which = crc32(msgspec.json.encode([name, msgspec.structs.replace(alert, to=())]))
    with ExitStack() as stack:
        with suppress(OSError):  # a full disk is no reason to keep quiet
            for folder in (home.cache, receipts_folder(home)):
                os.makedirs(folder, 0o700, exist_ok=True)
            path = f"{receipts_folder(home)}/{alert.id}.{which:08x}"
            receipt = stack.enter_context(open(path, "ab", 0, opener=private))
            fcntl.flock(receipt, fcntl.LOCK_EX)
            if os.fstat(receipt.fileno()).st_size:
                return
        channels.send(name, round.destinations.get(name), _worded(home, letter))
        if receipt:
            with suppress(OSError):
                receipt.write(b"sent")


def _worded(home: Home, letter: Letter) -> Alert:
    alert = letter.alert
    answer = _answer(home.run_folder(alert.run)) if alert.with_answer and alert.run else ""
    text = "\n\n".join(filter(None, (alert.text, mask(answer, letter.credentials))))
    return msgspec.structs.replace(alert, title=plain(alert.title), text=plain(text, lines=True))


def _answer(folder: str) -> str:
    """An agent's answer from its start, or the end of a command's output."""
    is_agent = task_in(folder) is not None
    try:
        with open(f"{folder}/{ANSWER_FILE if is_agent else 'output'}", "rb") as file:
            extra = max(os.fstat(file.fileno()).st_size - ANSWER_BYTES, 0)
            data = os.pread(file.fileno(), ANSWER_BYTES, 0 if is_agent else extra)
    except OSError:
        return ""
    text = re.sub(ESCAPES, "", data.decode(errors="replace")).strip()
    return text if not extra else f"{text}…" if is_agent else f"…{text}"


if __name__ == "__main__":
    results = deliver(msgspec.json.decode(sys.stdin.buffer.read(), type=Round))
    sys.stdout.buffer.write(msgspec.json.encode(results))
    sys.stdout.flush()
    os._exit(0)  # apprise may have left a thread waiting on a server that never answers
