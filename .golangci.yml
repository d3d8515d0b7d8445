version: "2"

run:
  build-tags: [clients]

linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocognit
    - misspell
    - nilerr
    - revive
    - unconvert
    - wastedassign
  settings:
    gocognit:
      min-complexity: 35
    misspell:
      ignore-rules: [cancelled]
    # Imports point down the list in docs/architecture.md. Each rule names a package and all that are below it.
    depguard:
      rules:
        below-cmd:
          files: ["**/internal/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/cmd, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/test, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/bench, desc: imports point down}
        below-node:
          files: ["**/internal/demo/**", "**/internal/shell/**", "**/internal/upload/**", "**/internal/server/**", "**/internal/session/**", "**/internal/system/**", "**/internal/cluster/**", "**/internal/workload/**", "**/internal/audit/**",
            "**/internal/cube/**", "**/internal/lake/**", "**/internal/warm/**", "**/internal/external/**", "**/internal/scan/**", "**/internal/load/**", "**/internal/replica/**", "**/internal/backup/**", "**/internal/kafka/**", "**/internal/query/**", "**/internal/store/**", "**/internal/sql/**",
            "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**", "**/internal/auth/**", "**/internal/catalog/**",
            "**/internal/client/**", "**/internal/fault/**", "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/node, desc: imports point down}
        below-terminal:
          files: ["**/internal/server/**", "**/internal/session/**", "**/internal/system/**", "**/internal/cluster/**", "**/internal/workload/**", "**/internal/audit/**", "**/internal/cube/**", "**/internal/lake/**", "**/internal/warm/**", "**/internal/external/**", "**/internal/scan/**", "**/internal/load/**", "**/internal/replica/**", "**/internal/backup/**", "**/internal/kafka/**", "**/internal/query/**",
            "**/internal/store/**", "**/internal/sql/**", "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**",
            "**/internal/auth/**", "**/internal/catalog/**", "**/internal/client/**", "**/internal/fault/**",
            "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/demo, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/shell, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/upload, desc: imports point down}
        below-server:
          files: ["**/internal/session/**", "**/internal/system/**", "**/internal/cluster/**", "**/internal/workload/**", "**/internal/audit/**", "**/internal/cube/**", "**/internal/lake/**", "**/internal/warm/**", "**/internal/external/**", "**/internal/scan/**", "**/internal/load/**", "**/internal/replica/**", "**/internal/backup/**", "**/internal/kafka/**", "**/internal/query/**", "**/internal/store/**",
            "**/internal/sql/**", "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**", "**/internal/auth/**",
            "**/internal/catalog/**", "**/internal/client/**", "**/internal/fault/**", "**/internal/rowid/**",
            "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/server, desc: imports point down}
        below-session:
          files: ["**/internal/system/**", "**/internal/cluster/**", "**/internal/workload/**", "**/internal/audit/**", "**/internal/cube/**", "**/internal/lake/**", "**/internal/warm/**", "**/internal/external/**", "**/internal/scan/**", "**/internal/load/**", "**/internal/replica/**", "**/internal/backup/**", "**/internal/kafka/**", "**/internal/query/**", "**/internal/store/**", "**/internal/sql/**",
            "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**", "**/internal/auth/**", "**/internal/catalog/**",
            "**/internal/client/**", "**/internal/fault/**", "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/session, desc: imports point down}
        below-cluster:
          files: ["**/internal/cube/**", "**/internal/lake/**", "**/internal/warm/**", "**/internal/external/**", "**/internal/scan/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/cluster, desc: imports point down}
        below-cube:
          files: ["**/internal/query/**", "**/internal/store/**", "**/internal/sql/**", "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**",
            "**/internal/engine/**", "**/internal/auth/**", "**/internal/catalog/**", "**/internal/client/**",
            "**/internal/fault/**", "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/cube, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/lake, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/warm, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/external, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/scan, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/cluster, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/system, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/workload, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/audit, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/load, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/replica, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/backup, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/kafka, desc: imports point down}
        below-query:
          files: ["**/internal/store/**", "**/internal/sql/**", "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**",
            "**/internal/auth/**", "**/internal/catalog/**", "**/internal/client/**", "**/internal/fault/**",
            "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/query, desc: imports point down}
        below-store:
          files: ["**/internal/sql/**", "**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**", "**/internal/auth/**",
            "**/internal/catalog/**", "**/internal/client/**", "**/internal/fault/**", "**/internal/rowid/**",
            "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/store, desc: imports point down}
        below-sql:
          files: ["**/internal/blob/**", "**/internal/cache/**", "**/internal/mount/**", "**/internal/metastore/**", "**/internal/engine/**", "**/internal/auth/**", "**/internal/catalog/**",
            "**/internal/client/**", "**/internal/fault/**", "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/sql, desc: imports point down}
        below-blob:
          files: ["**/internal/engine/**", "**/internal/auth/**", "**/internal/catalog/**", "**/internal/client/**",
            "**/internal/fault/**", "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/blob, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/cache, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/mount, desc: imports point down}
            - {pkg: github.com/freshetdb/freshet/internal/metastore, desc: imports point down}
        below-engine:
          files: ["**/internal/auth/**", "**/internal/catalog/**", "**/internal/client/**", "**/internal/fault/**",
            "**/internal/rowid/**", "**/internal/types/**", "**/internal/format/**"]
          deny:
            - {pkg: github.com/freshetdb/freshet/internal/engine, desc: imports point down}
        native-code:
          files: ["**/cmd/**", "**/internal/**", "!**/internal/engine/**"]
          deny:
            - {pkg: unsafe, desc: only the engine leaves Go}
            - {pkg: C$, desc: only the engine leaves Go}
            - {pkg: github.com/duckdb, desc: only the engine leaves Go}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofumpt, gci]
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
