version: 1
sources:
  default: {url: "amqps://scaler@broker:5671//", password_file: password, ca_file: ca.pem, cert_file: c, key_file: k}
  prom: &prom {url: "prometheus+https://prom:9090", token_file: token, headers: {X-Scope-OrgID: jobs}}
  again: *prom
  orders:
    url: "postgres://db/orders"
    queries: {replica-lag: "SELECT 1"}
namespaces: [default, search]
