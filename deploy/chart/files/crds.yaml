apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingrules.tidegate.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: "Prune=false,Delete=false"
spec:
  group: tidegate.dev
  scope: Namespaced
  names: {kind: ScalingRule, plural: scalingrules, categories: [tidegate]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Min, type: integer, jsonPath: ".spec.min"}
        - {name: Max, type: integer, jsonPath: ".spec.max"}
        - {name: Ready, type: integer, jsonPath: ".status.readyReplicas"}
        - {name: Wanted, type: integer, jsonPath: ".status.wantedReplicas"}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Healthy, type: string, jsonPath: '.status.conditions[?(@.type=="Healthy")].status'}
        - {name: Age, type: date, jsonPath: ".metadata.creationTimestamp"}
        - {name: Reason, type: string, jsonPath: ".status.reason", priority: 1}
      schema:
        openAPIV3Schema:
          description: "Says how Tidegate scales one workload of this namespace."
          type: object
          required: [spec]
          properties:
            spec:
              description: "A rule's keys. The object's name and namespace are the consumer's."
              x-kubernetes-validations:
                - {rule: "self.min <= self.max", message: "min is above max"}
              type: object
              properties:
                target:
                  description: "Any workload in its namespace that has a /scale subresource."
                  type: object
                  properties:
                    apiVersion:
                      description: "Default: apps/v1, for the kinds of that group."
                      type: string
                      minLength: 1
                    kind: {description: "Default: Deployment.", type: string, minLength: 1}
                    name:
                      description: "Default: the consumer's name."
                      type: string
                      pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                      maxLength: 253
                min: {description: "The fewest pods to run.", type: integer, minimum: 0, maximum: 100000}
                max: {description: "The most pods to run.", type: integer, minimum: 0, maximum: 100000}
                mode:
                  description: "observe decides and reports, and scales nothing. Default: scale."
                  type: string
                  enum: [scale, observe]
                workers:
                  description: "celery, sidekiq, or a map with one kind: how to ask a pod whether it is busy, so that scale-in interrupts no task."
                  properties:
                    celery:
                      description: "Celery workers, asked through their broker."
                      type: object
                      properties:
                        source:
                          description: "The broker that carries remote control. Default: the first queue's source."
                          type: string
                          minLength: 1
                        nodes:
                          description: "Node names, with {pod} for the pod's name."
                          type: array
                          items: {type: string, minLength: 1}
                        container:
                          description: "The worker's container. Default: the pod's default container, or else the first that is not a well-known sidecar."
                          type: string
                          pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                          maxLength: 63
                          nullable: true
                    http:
                      description: "Workers that serve a drain URL."
                      type: object
                      properties:
                        port: {description: "A name or number in the pod's spec.", x-kubernetes-int-or-string: true}
                        path: {description: "Default: /drain.", type: string, minLength: 1}
                        container:
                          description: "The worker's container. Default: the pod's default container, or else the first that is not a well-known sidecar."
                          type: string
                          pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                          maxLength: 63
                          nullable: true
                      required: [port]
                    sidekiq:
                      description: "Sidekiq processes, asked through their Redis."
                      type: object
                      properties:
                        source:
                          description: "The Redis that has their heartbeats. Default: the first queue's source."
                          type: string
                          minLength: 1
                        container:
                          description: "The worker's container. Default: the pod's default container, or else the first that is not a well-known sidecar."
                          type: string
                          pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                          maxLength: 63
                          nullable: true
                    container:
                      description: "The worker's container. Default: the pod's default container, or else the first that is not a well-known sidecar."
                      type: string
                      pattern: "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
                      maxLength: 63
                      nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  pattern: "^(celery|sidekiq)$"
                  nullable: true
                wait:
                  description: "In place of thresholds: 95% of tasks should start within this, such as 30s."
                  type: string
                  pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                forecast:
                  description: "Learns the bursts that recur, and has pods ready for them. Default: false."
                  type: boolean
                queues:
                  description: "The queues that it works on."
                  type: array
                  items:
                    type: object
                    properties:
                      name: {description: "The queue or topic.", type: string, minLength: 1}
                      pattern:
                        description: "In place of a name: * is any run of characters, and ? is one."
                        type: string
                        minLength: 1
                      exclude:
                        description: "Patterns for queues that the pattern leaves out, such as *.dlq."
                        type: array
                        items: {type: string, minLength: 1}
                      source:
                        description: "The source to read. Default: the only one, else `default`."
                        type: string
                        minLength: 1
                      group:
                        description: "The consumer group, on Kafka and Redis streams; the consumer, on NATS."
                        type: string
                        minLength: 1
                      threshold:
                        description: "The work that one pod should hold."
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      kind:
                        description: "total: pods = work / threshold. level: pods = pods x work / threshold. Default: total."
                        type: string
                        enum: [total, level]
                      share:
                        description: "Its part of a queue that several consumers list. Default: 1."
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      count:
                        description: "ready leaves out messages that are being worked on. Default: all."
                        type: string
                        enum: [all, ready]
                      offsetReset:
                        description: "Where a Kafka group with no usable commit starts. Default: latest."
                        type: string
                        enum: [earliest, latest]
                      empty:
                        description: "What a query that returns nothing means; zero_with_nan takes NaN and infinity for zero too. Default: unknown."
                        type: string
                        enum: [unknown, zero, zero_with_nan]
                    oneOf:
                      - {required: [name]}
                      - {required: [pattern]}
                combine:
                  description: "How the queues' counts are joined. Default: sum."
                  type: string
                  enum: [sum, max]
                metrics:
                  description: "Each asks for its own count; the highest of these and the queues wins."
                  type: array
                  items:
                    type: object
                    properties:
                      name: {description: "What reasons call it.", type: string, minLength: 1}
                      source:
                        description: "The source to read. Default: the only one, else `default`."
                        type: string
                        minLength: 1
                      query:
                        description: "PromQL, or the name of one of a SQL source's queries."
                        type: string
                        minLength: 1
                      empty:
                        description: "What a query that returns nothing means; zero_with_nan takes NaN and infinity for zero too. Default: unknown."
                        type: string
                        enum: [unknown, zero, zero_with_nan]
                      kind:
                        description: "total: pods = value / threshold. level: pods = pods x value / threshold. Default: total."
                        type: string
                        enum: [total, level]
                      threshold:
                        description: "The value that one pod should account for, or the level to hold."
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      cpuPercent:
                        description: "Average CPU, in percent of requests."
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      memoryPercent:
                        description: "Average memory, in percent of requests."
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      cpu: {description: "Average CPU, such as 500m.", x-kubernetes-int-or-string: true}
                      memory: {description: "Average memory, such as 1Gi.", x-kubernetes-int-or-string: true}
                      container: {description: "Measure only this container.", type: string, minLength: 1}
                    required: [name]
                    oneOf:
                      - {required: [query, threshold]}
                      - {required: [cpuPercent]}
                      - {required: [memoryPercent]}
                      - {required: [cpu]}
                      - {required: [memory]}
                brakes:
                  description: "Readings that hold or reverse growth."
                  type: array
                  items:
                    type: object
                    properties:
                      name: {description: "What reasons call it.", type: string, minLength: 1}
                      source:
                        description: "The source to read. Default: the only one, else `default`."
                        type: string
                        minLength: 1
                      query:
                        description: "PromQL, or the name of one of a SQL source's queries."
                        type: string
                        minLength: 1
                      empty:
                        description: "What a query that returns nothing means; zero_with_nan takes NaN and infinity for zero too. Default: unknown."
                        type: string
                        enum: [unknown, zero, zero_with_nan]
                      holdAbove: {description: "Above this, do not grow.", type: number}
                      shedAbove: {description: "Above this, give up one pod per scale-down window.", type: number}
                    required: [name, query]
                    anyOf:
                      - {required: [holdAbove]}
                      - {required: [shedAbove]}
                spare:
                  description: "Idle pods kept on top of the work."
                  type: integer
                  minimum: 0
                  maximum: 100000
                activateAbove:
                  description: "At zero pods, wake only for more work than this."
                  type: number
                  minimum: 0
                active:
                  description: "The fewest pods while there is work enough to wake it, or a schedule runs."
                  type: object
                  properties:
                    min:
                      description: "At least this many pods. Default: 1."
                      type: integer
                      minimum: 1
                      maximum: 100000
                    cooldown:
                      description: "For how long after the work has ended. Default: 0s."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                  nullable: true
                rounding: {description: "Default: up, or what --rounding says.", type: string, enum: [up, down]}
                scaleUp:
                  description: "How fast it may grow. Default: at once."
                  type: object
                  properties:
                    window:
                      description: "How long a new count must have been wanted, such as 90s or 5m."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                    cooldown:
                      description: "The least time between two changes."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                    step: {description: "The most pods in one change.", type: integer, minimum: 1, maximum: 100000}
                scaleDown:
                  description: "How fast it may shrink."
                  type: object
                  properties:
                    window:
                      description: "How long a new count must have been wanted, such as 90s or 5m."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                    cooldown:
                      description: "The least time between two changes."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                    step: {description: "The most pods in one change.", type: integer, minimum: 1, maximum: 100000}
                drain:
                  description: "What to do with a fenced pod that stays busy."
                  type: object
                  properties:
                    timeout:
                      description: "How long to wait for it, such as 6h. Default: for ever."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                    then:
                      description: "What to do after that. Default: hold."
                      type: string
                      enum: [hold, unfence, remove]
                protect:
                  description: "Shields a pod from node autoscalers."
                  type: object
                  properties:
                    after:
                      description: "How long one task must have run."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                  required: [after]
                guard:
                  description: "true, or a map with a timeout: keeps busy pods through rollouts and evictions. Needs workers, and a Deployment or StatefulSet."
                  properties:
                    timeout:
                      description: "How long a pod is kept once Kubernetes wants it gone, from 1s to 30d. Default: 24h."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                  x-kubernetes-preserve-unknown-fields: true
                  nullable: true
                onUnknown:
                  description: "The fewest pods while a reading is unknown. Default: hold the size."
                  type: object
                  properties:
                    replicas: {description: "At least this many.", type: integer, minimum: 0, maximum: 100000}
                    after:
                      description: "Once a reading has been unknown for this long. Default: 0s."
                      type: string
                      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
                  required: [replicas]
                schedules:
                  description: "Higher minimums for parts of the day."
                  type: array
                  items:
                    type: object
                    properties:
                      days:
                        description: "The days on which it starts, such as mon-fri or sat,sun. Default: every day."
                        type: string
                        pattern: "^(mon|tue|wed|thu|fri|sat|sun)([,-](mon|tue|wed|thu|fri|sat|sun))*$"
                      from:
                        description: "When it starts."
                        type: string
                        minLength: 1
                        pattern: "^([01]?[0-9]|2[0-4]):[0-5][0-9]$"
                      to:
                        description: "When it ends; on the next day unless it is after `from`."
                        type: string
                        minLength: 1
                        pattern: "^([01]?[0-9]|2[0-4]):[0-5][0-9]$"
                      zone: {description: "An IANA time zone. Default: UTC.", type: string, minLength: 1}
                      min:
                        description: "The fewest pods to run in that time."
                        type: integer
                        minimum: 0
                        maximum: 100000
                    required: [from, to, min]
                uses:
                  description: "Units of each budget that one pod takes."
                  type: object
                  additionalProperties: {type: integer, minimum: 1, maximum: 1000000000}
                priority:
                  description: "Higher is served first by a budget. Default: 0."
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                weight:
                  description: "Its part of a budget among equal priorities. Default: 1."
                  type: number
                  minimum: 0
                  exclusiveMinimum: true
              required: [min, max]
              anyOf:
                - {required: [queues]}
                - {required: [metrics]}
                - {required: [schedules]}
            status:
              description: "Written by Tidegate when it changes."
              type: object
              properties:
                observedGeneration: {type: integer, description: "The generation that this status is about."}
                conditions:
                  description: "Ready: it is valid and in force as it is written. Healthy, on a rule: it has no trouble."
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                replicas: {type: integer, description: "The workload's replicas."}
                readyReplicas: {type: integer, description: "Its pods that are ready."}
                wantedReplicas:
                  type: integer
                  description: "Where Tidegate is taking it. A drain may take a while to get there."
                reasonCodes: {description: "Why it wants that many.", type: array, items: {type: string}}
                reason: {description: "The same in words, with the figures of when it was written.", type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingbudgets.tidegate.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: "Prune=false,Delete=false"
spec:
  group: tidegate.dev
  scope: Namespaced
  names: {kind: ScalingBudget, plural: scalingbudgets, categories: [tidegate]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Limit, type: integer, jsonPath: ".spec.limit"}
        - {name: Used, type: integer, jsonPath: ".status.used"}
        - {name: Wanted, type: integer, jsonPath: ".status.wanted"}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: ".metadata.creationTimestamp"}
      schema:
        openAPIV3Schema:
          description: "A limit that several ScalingRules share. It counts only in Tidegate's own namespace."
          type: object
          required: [spec]
          properties:
            spec:
              description: "A budget's keys."
              type: object
              properties:
                limit:
                  description: "The units that its consumers may hold together."
                  type: integer
                  minimum: 0
                  maximum: 1000000000
                namespaces:
                  description: "The namespaces whose rules may use it, besides its own."
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      maxPriority:
                        description: "The highest priority that its rules may have. Default: 0."
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
              required: [limit]
            status:
              description: "Written by Tidegate when it changes."
              type: object
              properties:
                observedGeneration: {type: integer, description: "The generation that this status is about."}
                conditions:
                  description: "Ready: it is valid and in force as it is written. Healthy, on a rule: it has no trouble."
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                used:
                  type: integer
                  description: "The units that pods hold, with those that drain or terminate."
                wanted:
                  type: integer
                  description: "The units that its consumers would take if there were no limit."
