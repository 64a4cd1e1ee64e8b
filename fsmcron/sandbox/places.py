"""Where a user keeps credentials, and where build tools keep their caches."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fsmcron.base.children import ChildFailed, run_child
from fsmcron.core.values import JOB_PREFIX

CREDENTIAL_STORES = """
    .ssh .gnupg .password-store .local/share/keyrings Library/Keychains .config/op .config/sops
    .aws .azure .config/gcloud .boto .oci .config/doctl .fly .config/rclone .s3cfg .okta
    .vault-token .terraform.d/credentials.tfrc.json .terraformrc .pulumi/credentials.json
    .config/gh .config/hub .config/glab-cli .git-credentials .config/git/credentials
    .cache/git/credential .git-credential-cache .netrc .authinfo
    .npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials
    .local/share/uv/credentials .m2/settings.xml .gradle/gradle.properties .composer/auth.json
    .cache/huggingface/token .pgpass .my.cnf
    .docker/config.json .config/containers/auth.json .kube
    .bash_history .zsh_history .zhistory .zsh_sessions .sh_history .history
    .local/share/fish/fish_history .local/share/atuin .python_history .node_repl_history
    .psql_history .mysql_history .sqlite_history
    .mozilla .config/google-chrome .config/chromium Library/Cookies
""".split()  # noqa: SIM905
# Each of these moves a store. Those that hold a list separate it as PATH does.
STORE_VARIABLES = """
    GNUPGHOME PASSWORD_STORE_DIR AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AZURE_CONFIG_DIR
    CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS GH_CONFIG_DIR NETRC NPM_CONFIG_USERCONFIG
    PGPASSFILE KUBECONFIG HISTFILE SSH_AUTH_SOCK
""".split()  # noqa: SIM905
XDG_FOLDERS = {
    ".config/": "XDG_CONFIG_HOME",
    ".local/share/": "XDG_DATA_HOME",
    ".cache/": "XDG_CACHE_HOME",
}
# These run as you, at your next login or git command.
STARTUP_FILES = """
    .profile .bash_profile .bashrc .zshenv .zprofile .zshrc .config/fish .gitconfig .config/git
    .config/systemd .config/autostart Library/LaunchAgents
""".split()  # noqa: SIM905
CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "pnpm_config_store_dir": "pnpm",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-modules",
    "CCACHE_DIR": "ccache",
}
# These tools can build from the user's own cache without writing it, but cannot then download.
CACHES_FOR_DOWNLOADS = {"CARGO_HOME": "cargo", "GRADLE_USER_HOME": "gradle"}
GO_SECONDS = 10


def credential_stores(environment: Mapping[str, str]) -> Iterator[str]:
    yield from in_user_home(CREDENTIAL_STORES, environment)
    for name in STORE_VARIABLES:
        yield from filter(os.path.isabs, environment.get(name, "").split(os.pathsep))
    if docker := environment.get("DOCKER_CONFIG"):
        yield f"{docker}/config.json"


def in_user_home(names: list[str], environment: Mapping[str, str]) -> Iterator[str]:
    """A flow may set HOME for its agent. What is in the user's real one counts too."""
    homes = {environment.get("HOME") or "/", os.path.expanduser("~")}
    for name in names:
        yield from (f"{home}/{name}" for home in homes)
        for start, variable in XDG_FOLDERS.items():
            if name.startswith(start) and environment.get(variable):
                yield f"{environment[variable]}/{name.removeprefix(start)}"


def cache_name(flow: str | None) -> str:
    """Of a flow's folder of caches. Jobs come and go, so they share one."""
    return flow if flow and not flow.startswith(JOB_PREFIX) else JOB_PREFIX


def cache_variables(
    folder: str, environment: Mapping[str, str], *, has_network: bool
) -> dict[str, str]:
    caches = CACHES | (CACHES_FOR_DOWNLOADS if has_network else {})
    variables = {name: f"{folder}/{part}".rstrip("/") for name, part in caches.items()}
    # Or each call of npm would look like a denial.
    variables |= dict.fromkeys(("npm_config_update_notifier", "npm_config_audit"), "false")
    # Go takes the modules that the user has downloaded already as a mirror, with no network.
    go_path = environment.get("GOPATH") or f"{environment.get('HOME', '')}/go"
    modules = environment.get("GOMODCACHE") or f"{go_path.partition(os.pathsep)[0]}/pkg/mod"
    if os.path.isdir(mirror := f"{modules}/cache/download"):
        variables["GOPROXY"] = f"file://{mirror},{_go_proxy(environment) if has_network else 'off'}"
    return variables


def _go_proxy(environment: Mapping[str, str]) -> str:
    """The user's own, unless it holds a password."""
    with suppress(ChildFailed):
        if b"@" not in (found := run_child(["go", "env", "GOPROXY"], GO_SECONDS, env=environment)):
            return os.fsdecode(found.strip())
    return "direct"
