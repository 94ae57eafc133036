#!/bin/sh
# Generates the Compose secrets on first start. Each service mounts only its own directory.
set -eu
umask 022 # The services run as other users.
cd "$1"

# Print the secret in file $1, generating it first if the file is missing or empty.
get_or_create_secret() {
    if [ ! -s "$1" ]; then
        od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > "$1.new"
        mv "$1.new" "$1"
    fi
    cat "$1"
}

redis_password=$(get_or_create_secret redis/password)
postgres_password=$(get_or_create_secret postgres/password)
get_or_create_secret api/probewall_admin_token > /dev/null
get_or_create_secret grafana/password > /dev/null
get_or_create_secret api/probewall_metrics_token > prometheus/token
echo "requirepass $redis_password" > redis/redis.conf
echo "redis://:$redis_password@$REDIS_ADDRESS" > api/probewall_redis_url
echo "postgresql://probewall:$postgres_password@$POSTGRES_ADDRESS/probewall" \
    > api/probewall_database_url
