# The user's own NATS, and everything optional off.
nats:
  external:
    url: tls://nats.example.com:4222
    account: TIDELOCK
    ca: |
      -----BEGIN CERTIFICATE-----
      AAAA
      -----END CERTIFICATE-----
rbac: {userRoles: false}
policy: {create: false}
agent: {hostPort: 0}
host: {enabled: false}
networkPolicy: {enabled: false}
