# For Grafana's provisioning/datasources/. Grafana fills in the variables from its environment.
apiVersion: 1
datasources:
  - name: Hubward
    uid: hubward
    type: grafana-postgresql-datasource
    access: proxy
    url: $HUBWARD_PGWIRE # HOST:PORT
    user: grafana
    secureJsonData:
      password: $HUBWARD_TOKEN
    jsonData:
      database: hubward
      sslmode: verify-full # disable, for a hub without TLS
      # For a certificate from an authority of your own:
      # tlsConfigurationMethod: file-path
      # sslRootCertFile: /etc/grafana/hubward-ca.pem
      postgresVersion: 1500
      timescaledb: false
      maxOpenConns: 20
