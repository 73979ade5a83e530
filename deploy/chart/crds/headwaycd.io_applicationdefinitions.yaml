---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: applicationdefinitions.headwaycd.io
spec:
  group: headwaycd.io
  names:
    kind: ApplicationDefinition
    listKind: ApplicationDefinitionList
    plural: applicationdefinitions
    shortNames:
    - appdef
    singular: applicationdefinition
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.names.kind
      name: Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ApplicationDefinition offers a chart to tenants as a namespaced
          kind in apps.headwaycd.io/v1alpha1.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ApplicationDefinitionSpec says what the kind is called, what
              tenants may set, and what is released.
            properties:
              clusterRole:
                description: |-
                  ClusterRole holds the rights that the generated ServiceAccount gets in the Application's namespace.
                  The default is headway-application. No ServiceAccount is generated if the release names one.
                maxLength: 253
                type: string
              names:
                description: Names are the names of a generated kind.
                properties:
                  kind:
                    description: Kind is the name in manifests, such as Site.
                    maxLength: 32
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  plural:
                    description: Plural is the name in URLs and roles, such as sites.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  shortNames:
                    description: ShortNames are abbreviations for kubectl.
                    items:
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: set
                required:
                - kind
                - plural
                type: object
              release:
                description: Release is a HelmRelease spec in which only the chart
                  is required. Tenants cannot override its values.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              schema:
                description: |-
                  Schema describes an Application's spec, in the form that a CustomResourceDefinition takes.
                  The default is the chart's values.schema.json, made structural.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - names
            - release
            type: object
          status:
            default:
              observedGeneration: -1
            description: ApplicationDefinitionStatus says whether the spec is in force,
              and if not, why.
            properties:
              accepted:
                description: Accepted is the spec that Applications follow. It stays
                  as it is while a newer one is refused.
                properties:
                  clusterRole:
                    description: |-
                      ClusterRole holds the rights that the generated ServiceAccount gets in the Application's namespace.
                      The default is headway-application. No ServiceAccount is generated if the release names one.
                    maxLength: 253
                    type: string
                  names:
                    description: Names are the names of a generated kind.
                    properties:
                      kind:
                        description: Kind is the name in manifests, such as Site.
                        maxLength: 32
                        pattern: ^[A-Z][A-Za-z0-9]*$
                        type: string
                      plural:
                        description: Plural is the name in URLs and roles, such as
                          sites.
                        maxLength: 63
                        pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      shortNames:
                        description: ShortNames are abbreviations for kubectl.
                        items:
                          maxLength: 63
                          pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        maxItems: 8
                        type: array
                        x-kubernetes-list-type: set
                    required:
                    - kind
                    - plural
                    type: object
                  release:
                    description: Release is a HelmRelease spec in which only the chart
                      is required. Tenants cannot override its values.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  schema:
                    description: |-
                      Schema describes an Application's spec, in the form that a CustomResourceDefinition takes.
                      The default is the chart's values.schema.json, made structural.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - names
                - release
                type: object
              conditions:
                description: Conditions holds Ready, and Stalled when only another
                  spec can help.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the generation that the conditions
                  describe.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
