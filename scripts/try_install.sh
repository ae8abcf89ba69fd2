#!/bin/sh
# Installs bide outside the checkout, as a user would, and runs the demo.
# Usage: scripts/try_install.sh PYTHON WHEEL_OR_URL
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m venv "$scratch/venv"
"$scratch/venv/bin/python" -m pip install -q --disable-pip-version-check "$2"
cd "$scratch"
PATH="$scratch/venv/bin:$PATH"
bide demo tour </dev/null
cd tour
bide reject 3.1 --note "Do not skip the test"
bide run --until-idle
bide ls --phase person/review | grep "Round discounts"
