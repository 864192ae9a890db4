# A search on a KubeRay cluster with four GPU workers. Written against the RayJob v1 API, and not run.
# It needs KubeRay 1.6, and an image with Python 3.14, wget and `pip install ".[gpu,cluster]"`, which brings ray[default].
# The secret `widtune` holds MLFLOW_TRACKING_URI, _USERNAME and _PASSWORD, and the AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: widtune-search
spec:
  # If the job dies, submit it again with --resume: the journal is in the bucket.
  entrypoint: >-
    widtune search iam_patches --data /data/iam --workspace /data/workspace
    --address auto --storage s3://widtune/searches --trials 64 --gpus 0.5
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    # KubeRay makes a token, and gives it to every node and to the pod that submits the job.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: registry.example.com/widtune:0.1.0
              envFrom: [{secretRef: {name: widtune}}]
              resources:
                limits: {cpu: 4, memory: 8Gi}
              volumeMounts: [{name: data, mountPath: /data}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: widtune-data}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example.com/widtune:0.1.0
                envFrom: [{secretRef: {name: widtune}}]
                resources:
                  limits: {cpu: 8, memory: 24Gi, nvidia.com/gpu: 1}
