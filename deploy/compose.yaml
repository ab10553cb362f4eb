# A scheduler and two executors on one machine, which share the folder data/. See docs/deploy.md.
name: transship

x-transship: &transship
  image: transship
  user: ${OWNER:?set OWNER to the user and group that own data/ and certificates/}
  environment:
    HOME: /tmp
    TRANSSHIP_CLUSTER_CA_FILE: /tls/ca.crt
    TRANSSHIP_CLUSTER_CERT_FILE: /tls/tls.crt
    TRANSSHIP_CLUSTER_KEY_FILE: /tls/tls.key
    TRANSSHIP_KEY: ${TRANSSHIP_KEY:?set TRANSSHIP_KEY to 32 random bytes in base64}
  volumes:
    - ./certificates/ca.crt:/tls/ca.crt:ro
    - ./certificates/tls.crt:/tls/tls.crt:ro
    - ./certificates/tls.key:/tls/tls.key:ro
    - ./data:/data

services:
  scheduler:
    <<: *transship
    command: [cluster, scheduler, --listen, "0.0.0.0:50050"]
    restart: unless-stopped

  executor:
    <<: *transship
    command: [cluster, executor, --scheduler, "https://scheduler:50050", --listen, "0.0.0.0:50051", --memory, 1GiB]
    depends_on: [scheduler]
    restart: unless-stopped
    deploy: {replicas: 2}

  # Started by `docker compose run`.
  coordinator:
    <<: *transship
    profiles: [run]
