version: "2"

run:
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down this list only:
    # cmd, frontend, tiering, index, storage, protocol.
    depguard:
      rules:
        protocol:
          files: ["${base-path}/protocol/**"]
          deny:
            - { pkg: varve/storage, desc: storage is above protocol }
            - { pkg: varve/index, desc: index is above protocol }
            - { pkg: varve/tiering, desc: tiering is above protocol }
            - { pkg: varve/frontend, desc: frontend is above protocol }
            - { pkg: varve/cmd, desc: cmd is above protocol }
        storage:
          files: ["${base-path}/storage/**"]
          deny:
            - { pkg: varve/index, desc: index is above storage }
            - { pkg: varve/tiering, desc: tiering is above storage }
            - { pkg: varve/frontend, desc: frontend is above storage }
            - { pkg: varve/cmd, desc: cmd is above storage }
        index:
          files: ["${base-path}/index/**"]
          deny:
            - { pkg: varve/tiering, desc: tiering is above index }
            - { pkg: varve/frontend, desc: frontend is above index }
            - { pkg: varve/cmd, desc: cmd is above index }
        tiering:
          files: ["${base-path}/tiering/**"]
          deny:
            - { pkg: varve/frontend, desc: frontend is above tiering }
            - { pkg: varve/cmd, desc: cmd is above tiering }
        frontend:
          files: ["${base-path}/frontend/**"]
          deny:
            - { pkg: varve/cmd, desc: cmd is above frontend }
        test-kit:
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - { pkg: varve/test, desc: the test kit is for tests only }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
