# A team server that ends TLS itself. Set the image and the two addresses; see docs/team-server.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portainer-mcp
spec:
  # Locks and history are local to the process, so two must never run at once.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: portainer-mcp }
  template:
    metadata:
      labels: { app: portainer-mcp }
    spec:
      automountServiceAccountToken: false
      # A Service named portainer would otherwise inject variables that start with PORTAINER_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: portainer-mcp
          image: registry.example.com/portainer-mcp:0.1.0
          ports:
            - { name: https, containerPort: 17717 }
          env:
            - { name: PORTAINER_URL, value: "https://portainer.example.com:9443" }
            - { name: PORTAINER_MCP_ALLOWED_HOSTS, value: "mcp.example.com,mcp.example.com:*" }
            - { name: PORTAINER_MCP_TRANSPORT, value: http }
            - { name: PORTAINER_MCP_HTTP_HOST, value: 0.0.0.0 }
            - { name: PORTAINER_MCP_TLS_CERT, value: /tls/tls.crt }
            - { name: PORTAINER_MCP_TLS_KEY, value: /tls/tls.key }
            - name: PORTAINER_MCP_AUTH_TOKEN
              valueFrom:
                secretKeyRef: { name: portainer-mcp, key: token }
          readinessProbe:
            httpGet: { path: /health, port: https, scheme: HTTPS }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /data }
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: portainer-mcp }
        - name: tls
          secret: { secretName: portainer-mcp-tls }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: portainer-mcp
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: portainer-mcp
spec:
  selector: { app: portainer-mcp }
  ports:
    - { name: https, port: 443, targetPort: https }
