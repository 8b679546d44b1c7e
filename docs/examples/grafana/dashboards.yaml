# For Grafana's provisioning/dashboards/. Put fleet.json in the folder that it names.
apiVersion: 1
providers:
  - name: Hubward
    type: file
    options:
      path: /var/lib/grafana/dashboards/hubward
