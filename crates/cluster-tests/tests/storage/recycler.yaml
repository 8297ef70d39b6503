apiVersion: v1
kind: Pod
metadata: {name: recycler, namespace: default}
spec:
  schedulerName: none
  restartPolicy: Never
  volumes: [{name: target, emptyDir: {}}]
  containers: [{name: scrub, image: "localhost/app:1", volumeMounts: [{name: target, mountPath: /scrub}]}]
