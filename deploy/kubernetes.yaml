# Build and push the image, name it below, and have a PostgreSQL database for GATEWAY_STORE. Then:
#   kubectl create configmap tool-gateway --from-file=deploy/gateway.yaml
#   kubectl create secret generic tool-gateway --from-env-file=FILE    (the variables in gateway.yaml)
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: tool-gateway}
spec:
  replicas: 2
  selector: {matchLabels: {app: tool-gateway}}
  template:
    metadata: {labels: {app: tool-gateway}}
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      containers:
        - name: gateway
          image: registry.example.com/tool-gateway:0.1.0
          envFrom: [{secretRef: {name: tool-gateway}}]
          ports: [{name: http, containerPort: 8080}]
          # The whole folder, since a subPath mount would not follow changes.
          volumeMounts: [{name: config, mountPath: /data, readOnly: true}, {name: tmp, mountPath: /tmp}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, failureThreshold: 40}
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          # Not /readyz: a store that is down would take out every replica, though plain chat still works.
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources: {requests: {cpu: 250m, memory: 128Mi}, limits: {memory: 512Mi}}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes: [{name: config, configMap: {name: tool-gateway}}, {name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: tool-gateway}
spec:
  selector: {app: tool-gateway}
  ports: [{name: http, port: 8080, targetPort: http}]
