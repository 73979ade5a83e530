version: "2"

run:
  allow-parallel-runners: true
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - gocognit
    - gocritic
    - godox
    - gosec
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck covers it.
        - G304 # Reading the files that a user names is the job.
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      tb: {begin: false, name: false}
    # Imports point down: cmd, cli, controllers, rollout, I/O packages, plan, api.
    depguard:
      rules:
        product:
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/headwaycd/headway/test, desc: the product does not import its tests}
        no-fakes:
          deny:
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against test/cluster}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: test against test/cluster}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client/fake, desc: test against test/cluster}
        public:
          files: ["**/readiness/**", "**/helmwait/**", "**/api/**", "!$test"]
          deny:
            - {pkg: github.com/headwaycd/headway/internal, desc: public packages import nothing internal}
        readiness:
          files: ["**/readiness/**", "**/api/**", "!$test"]
          deny:
            - {pkg: helm.sh/helm, desc: readiness and the API types do not depend on Helm}
            - {pkg: github.com/headwaycd/headway/helmwait, desc: readiness and the API types do not depend on Helm}
        below-cli:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/headwaycd/headway/internal/cli, desc: only cmd imports the command line}
        below-controllers:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/controller/**", "!$test"]
          deny:
            - {pkg: github.com/headwaycd/headway/internal/controller, desc: only the command line imports controllers}
        below-rollout:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/controller/**", "!**/internal/rollout/**", "!$test"]
          deny:
            - {pkg: github.com/headwaycd/headway/internal/rollout, desc: the I/O packages lie below rollout}
        plan:
          files: ["**/internal/plan/**", "!$test"]
          deny:
            - {pkg: github.com/headwaycd/headway/internal, desc: plan is pure}
            - {pkg: k8s.io/client-go, desc: plan is pure}
            - {pkg: sigs.k8s.io/controller-runtime, desc: plan is pure}
            - {pkg: net/http, desc: plan is pure}
            - {pkg: os, desc: plan is pure}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run programs, use seeded randomness and hold made-up credentials by design.
      - path: (^test/|_test\.go$)
        linters: [gosec]
      # Flux's tools need core Events, and its legacy status fields blanked.
      - text: "SA1019: .*(GetEventRecorderFor|LastAttemptedValuesChecksum|LastReleaseRevision)"
        linters: [staticcheck]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/headwaycd/headway]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
