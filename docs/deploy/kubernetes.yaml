# Three nodes. README.md says how to make the Secret that they need.
apiVersion: v1
kind: Service
metadata:
  name: quorate-nodes
spec:
  clusterIP: None
  # Nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app: quorate }
  ports:
    - { name: client, port: 7676 }
    - { name: cluster, port: 7677 }
    - { name: gossip, port: 7677, protocol: UDP }
---
apiVersion: v1
kind: Service
metadata:
  name: quorate
spec:
  selector: { app: quorate }
  ports:
    - { name: client, port: 7676 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: quorate }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate
spec:
  serviceName: quorate-nodes
  replicas: 3
  # No node is ready until a majority runs.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: { app: quorate }
  template:
    metadata:
      labels: { app: quorate }
    spec:
      # Otherwise the Service above would become variables named QUORATE_*.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: quorate }
      containers:
        - name: quorate
          image: quorate # the image that you built and pushed
          env:
            - name: QUORATE_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: QUORATE_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: quorate, key: cluster-secret }
            - { name: QUORATE_CONFIG, value: /etc/quorate/users.toml }
            - { name: QUORATE_CLUSTER, value: "$(POD_IP):7677" }
            - { name: QUORATE_ADVERTISE, value: "$(QUORATE_NAME).quorate-nodes.$(NAMESPACE).svc:7676" }
            - { name: QUORATE_JOIN, value: "quorate-0.quorate-nodes:7677,quorate-1.quorate-nodes:7677,quorate-2.quorate-nodes:7677" }
          ports:
            - { name: client, containerPort: 7676 }
          # Ready means that the node's replicas have caught up, so a rollout may take the next.
          readinessProbe:
            httpGet: { path: /readyz, port: client }
            periodSeconds: 2
          # Reading a large backlog's index comes before the first answer.
          startupProbe:
            httpGet: { path: /healthz, port: client }
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: client }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /etc/quorate, readOnly: true }
      volumes:
        - name: config
          secret:
            secretName: quorate
            items: [{ key: users.toml, path: users.toml }]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
