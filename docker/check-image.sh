#!/usr/bin/env bash
# Builds the image with buildah, which needs no Docker engine, and verifies that its default
# command classifies a photo. Requires root and a free port 8000.
#
#   BASE       A base image in buildah's storage. Default: built with debootstrap and micromamba.
#   MOUNTS     Options such as --volume for both the build and the run.
#   Arguments  Passed to `buildah build`, such as --build-arg FORM=gpu.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker STORAGE_DRIVER=vfs
read -ra mounts <<<"${MOUNTS:-}"
temp_directory=$(mktemp -d)
server_pid=

clean_up() {
    [[ -z $server_pid ]] || kill "$server_pid" || true
    buildah rm probewall-check >/dev/null 2>&1 || true
    rm -rf "$temp_directory"
}
trap clean_up EXIT

if [[ -z ${BASE:-} ]]; then
    debootstrap --variant=minbase --include=ca-certificates bookworm "$temp_directory/root"
    # Debian's Python is older than the version in .python-version.
    micromamba create --quiet --yes --prefix "$temp_directory/python" \
        --relocate-prefix /usr/local -c conda-forge "python=$(<.python-version)"
    scratch=$(buildah from scratch)
    buildah add "$scratch" "$temp_directory/root" /
    buildah add "$scratch" "$temp_directory/python" /usr/local
    buildah commit --rm "$scratch" "${BASE:=probewall-base}"
fi
buildah build --pull-never "${mounts[@]}" --build-arg "BASE=$BASE" "$@" \
    --file docker/Dockerfile --tag probewall-check .

buildah from --name probewall-check --pull-never probewall-check
run_in_container() { buildah run "${mounts[@]}" probewall-check -- "$@"; }
get_image_config() {
    buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" \
        probewall-check | sed '/^$/d'
}
mapfile -t command < <(get_image_config Cmd)
mapfile -t health_command < <(get_image_config Healthcheck.Test | tail -n +2)

[[ $(run_in_container id -u) != 0 ]] || { echo "The image runs as root." >&2; exit 1; }
if run_in_container "${health_command[@]}" 2>/dev/null; then
    echo "Port 8000 is in use." >&2
    exit 1
fi
# --host binds the server to loopback. The shell prints its PID, which exec preserves.
run_in_container sh -c 'echo $$ && exec "$@"' sh "${command[@]}" --host 127.0.0.1 \
    >"$temp_directory/output" &
runner_pid=$!
for _ in $(seq 300); do
    sleep 2
    kill -0 "$runner_pid"
    server_pid=$(head -n 1 "$temp_directory/output")
    if run_in_container "${health_command[@]}" 2>/dev/null; then break; fi
done

key=$(run_in_container probewall accounts create check)
run_in_container sh -c 'cat /opt/probewall/lib/*/site-packages/skimage/data/chelsea.png' \
    >"$temp_directory/cat.png"
curl -fsS -H "Authorization: Bearer $key" --data-binary "@$temp_directory/cat.png" \
    http://127.0.0.1:8000/v1/classify | tee "$temp_directory/response"
grep -q 'cat' "$temp_directory/response"
kill "$server_pid"
server_pid=
wait "$runner_pid"
echo
echo "The image classified a cat, and stopped cleanly."
