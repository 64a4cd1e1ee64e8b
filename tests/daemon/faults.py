"""Faults of the machine that a test cannot arrange for real, put into the real daemon."""

from textwrap import dedent, indent


def before_daemon(world, code):
    """Have each daemon that this world starts run `code` first."""
    (hook := world.root / "hook").mkdir()
    body = indent(dedent(code), "    ")
    (hook / "sitecustomize.py").write_text(
        f"import os, sys\nif 'daemon' in sys.orig_argv:\n{body}\n"
    )
    world.env["PYTHONPATH"] = str(hook)


def block_paths(world, calls=("open", "stat", "lstat", "scandir")):
    """These calls hang on any path that has the returned file's text in it, while that exists."""
    switch = world.root / "blocked"
    before_daemon(
        world,
        f"""
        import time
        def is_blocked(path):
            try:
                with open({str(switch)!r}) as file:
                    return (file.read() or "\\0") in str(path)
            except FileNotFoundError:
                return False
        def blocking(real):
            def call(path, *args, **options):
                while is_blocked(path):
                    time.sleep(0.1)
                return real(path, *args, **options)
            return call
        for name in {calls!r}:
            setattr(os, name, blocking(getattr(os, name)))
        """,
    )
    return switch


def refuse_threads(world):
    """No thread can be started while the returned file exists. Root ignores `ulimit -u`."""
    switch = world.root / "no-threads"
    before_daemon(
        world,
        f"""
        import threading
        real = threading.Thread.start
        def start(self):
            if os.path.exists({str(switch)!r}):
                raise RuntimeError("can't start new thread")
            real(self)
        threading.Thread.start = start
        """,
    )
    return switch
