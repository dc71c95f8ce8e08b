# shellcheck shell=bash
# Where the lab lives, and how to get into it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock
LAB_STATE=$(realpath -m "${LAB_STATE:-$cache/lab}")
lab=$LAB_STATE/cluster logs=$LAB_STATE/logs bin=$cache/lab-tools/bin
group=lab-$(cksum <<<"$LAB_STATE" | cut -d' ' -f1)
system_path=/usr/sbin:/usr/bin
export LAB_STATE PATH=$bin:$PATH:$system_path KUBECONFIG=$lab/admin.conf KUBECACHEDIR=$lab/cache

die() { echo "lab: $*" >&2; exit 1; }
nodes() { seq -f 'node%g' "$(<"$lab/size")"; }
pid() { cat "$lab/$1/pid"; }
running() { [[ -s $lab/$1/pid ]] && grep -qsE "/$group/$1\$" "/proc/$(pid "$1")/cgroup"; }
net() { nsenter -t "$(pid control)" -n env -u https_proxy -u HTTPS_PROXY -u http_proxy -u HTTP_PROXY "$@"; }
on() { nsenter -t "$(pid "$1")" -a env -i "PATH=/opt/lab:$system_path" "${@:2}"; }

await() { # SECONDS CMD...: repeats CMD until it succeeds
  local deadline=$((SECONDS + $1)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || die "gave up on '${*:2}' (logs are in $logs): $output"
    sleep 0.5
  done
}
