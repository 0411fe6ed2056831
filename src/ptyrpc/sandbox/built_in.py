"""The built-in profiles. docs/sandbox.md repeats their lists."""

from dataclasses import replace

from ptyrpc.sandbox.profile import PROJECT, Profile

# These are in the home directory.
_CREDENTIALS = (
    # Keys and passwords
    ".ssh",
    ".gnupg",
    ".netrc",
    ".password-store",
    ".pki",
    ".vault-token",
    ".Xauthority",
    ".config/op",
    ".config/sops",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    # Clouds, containers and databases
    ".aws",
    ".azure",
    ".docker",
    ".kube",
    ".oci",
    ".terraformrc",
    ".terraform.d/credentials.tfrc.json",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/rclone",
    ".my.cnf",
    ".pgpass",
    # Code hosts and package registries
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh",
    ".config/glab-cli",
    ".config/hub",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".config/pypoetry/auth.toml",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".cache/huggingface/token",
    # Agents
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".config/github-copilot",
    ".local/share/opencode/auth.json",
    # Browsers and shell histories
    ".mozilla",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/google-chrome",
    ".config/microsoft-edge",
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
)

# Each of these can make a program outside the sandbox run a command.
_PROJECT_CONFIG = (
    # Git, and the tools that manage its hooks
    ".gitmodules",
    ".githooks",
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    # Agents
    ".agents",
    ".aider.conf.yml",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".mcp.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    # Editors and direnv
    ".devcontainer",
    ".dir-locals.el",
    ".envrc",
    ".exrc",
    ".idea",
    ".nvim.lua",
    ".vscode",
    ".zed",
)

# The same holds for these, which are writable only if the project contains the home directory.
_HOME_CONFIG = (
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".config",
    ".emacs.d",
    ".gitconfig",
    ".local/bin",
    ".profile",
    ".vim",
    ".vimrc",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
)

_READ_ONLY = Profile(
    hide=tuple(f"~/{name}" for name in _CREDENTIALS),
    # These two need a kernel that is newer than those of today's stable distributions.
    tolerate=("sockets", "signals"),
)

BUILT_IN = {
    "read-only": _READ_ONLY,
    "workspace": replace(
        _READ_ONLY,
        write=(PROJECT,),
        protect=tuple(f"{PROJECT}/{name}" for name in _PROJECT_CONFIG),
        network="rules",
        workspace=True,
    ),
}


def home_config(home: str) -> list[str]:
    return [f"{home.rstrip('/')}/{name}" for name in _HOME_CONFIG]


# These point package managers and compilers at directories in the sandbox's own cache. Many more
# tools follow XDG_CACHE_HOME.
CACHE_VARIABLES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "CONDA_PKGS_DIRS": "conda",
    "npm_config_cache": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_GLOBAL_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "CARGO_HOME": "cargo",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "CCACHE_DIR": "ccache",
}
