"""The variables that a login and cron always set, and that a container may leave out."""

import os
import pwd


def login_variables() -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        return {}
    return {"LOGNAME": user.pw_name, "USER": user.pw_name, "HOME": user.pw_dir}
