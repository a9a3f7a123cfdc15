# Three nodes on one machine, for clients on that machine. README.md says how to start them.
name: quorate

x-node: &node
  build: { context: ../.., dockerfile: docs/deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 40s
  configs: [{ source: users, target: /users.toml }]

x-environment: &environment
  QUORATE_CONFIG: /users.toml
  QUORATE_CLUSTER: 0.0.0.0:7677
  QUORATE_JOIN: a:7677,b:7677,c:7677
  QUORATE_CLUSTER_SECRET: ${QUORATE_CLUSTER_SECRET:?set it to a long random text}

services:
  a:
    <<: *node
    environment: { <<: *environment, QUORATE_NAME: a, QUORATE_ADVERTISE: "localhost:7676" }
    ports: ["127.0.0.1:7676:7676"]
    volumes: ["a:/data"]
  b:
    <<: *node
    environment: { <<: *environment, QUORATE_NAME: b, QUORATE_ADVERTISE: "localhost:7686" }
    ports: ["127.0.0.1:7686:7676"]
    volumes: ["b:/data"]
  c:
    <<: *node
    environment: { <<: *environment, QUORATE_NAME: c, QUORATE_ADVERTISE: "localhost:7696" }
    ports: ["127.0.0.1:7696:7676"]
    volumes: ["c:/data"]

volumes: { a: {}, b: {}, c: {} }

configs:
  users: { file: users.toml }
