# yaml-language-server: $schema=../deploy/chart/files/rules.schema.json
# Three consumers with a queue each. Depths of 250, 10 and 5,000 give 3, 2 and 10 pods.
consumers:
  - name: consumer-x-1
    min: 1
    max: 5
    queues:
      - {name: x-queue-1, threshold: 100}

  - name: consumer-x-2
    min: 2
    max: 6
    queues:
      - {name: x-queue-2, threshold: 50}

  - name: consumer-y
    min: 1
    max: 10
    queues:
      - {name: y-queue, threshold: 200}
