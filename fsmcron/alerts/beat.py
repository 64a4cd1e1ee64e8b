"""Request the URL on standard input. If that fails, print why, without the URL."""

import sys

import requests

TIMEOUT_SECONDS = 10


def main() -> None:
    try:
        with requests.get(
            sys.stdin.read().strip(), timeout=TIMEOUT_SECONDS, stream=True
        ) as response:
            if not response.ok:
                print(f"it answered {response.status_code}")
    except requests.RequestException as error:
        print(f"it cannot be reached ({type(error).__name__})")


if __name__ == "__main__":
    main()
