# A Job that Burnwarden may evict after a checkpoint. The image contains train.py and checkpoint_requests.py.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations:
    burnwarden/evict-after-checkpoint: "true"
spec:
  podFailurePolicy:
    rules:
      # An eviction does not count towards backoffLimit.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: registry.example.com/ml/train:v1
          command: [torchrun, --standalone, --nproc-per-node=8, train.py, /checkpoints/pretrain.pt]
          resources:
            limits: {nvidia.com/gpu: 8}
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: CHECKPOINT_JOB_ID, value: $(NAMESPACE)/pretrain}
            - {name: CHECKPOINT_REQUEST_FILE, value: /etc/burnwarden/request}
            - {name: BURNWARDEN_URL, value: "http://burnwarden.burnwarden:9810"}
            - name: BURNWARDEN_TOKEN
              valueFrom: {secretKeyRef: {name: burnwarden-jobs, key: token}}
          volumeMounts:
            - {name: burnwarden, mountPath: /etc/burnwarden}
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: burnwarden
          downwardAPI:
            items:
              - path: request
                fieldRef: {fieldPath: "metadata.annotations['burnwarden/checkpoint-requested']"}
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
