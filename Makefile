# Each target first sets up whatever it needs. Only `install` writes to an existing PostgreSQL.
#
#   PG=15|16|17|18   the major version to build for; later ones than 15 come from conda-forge if there is micromamba
#   PG_CONFIG=path   the PostgreSQL to build for
#   FILTER=text      run only the tests whose names contain it; for test-wide, start with it
#   PROFILE=release  an optimized build, for demo, psql and test-server; package and install also take debug
#   ARGS='...'       passed to the benchmark (try --help), to psql, or to the test binaries

export PG PG_CONFIG PROFILE

.PHONY: help demo psql test test-all lint test-unit test-pg test-server test-tools test-demo test-wide soak fuzz bench package install clean
# The parts of `test` install different builds into one directory.
.NOTPARALLEL:

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: ## a narrated example on a throwaway cluster, then psql
	@scripts/scratch examples/demo/run

psql: ## psql on an empty throwaway cluster that has the extension
	@scripts/scratch scripts/psql $(ARGS)

test: lint test-pg test-server test-tools test-demo ## lints and tests, on one version

test-all: ## everything that CI runs: test on the oldest and the newest version, and test-wide
	@$(MAKE) --no-print-directory test PG=15 PG_CONFIG=
	@$(MAKE) --no-print-directory test PG=18 PG_CONFIG=
	@$(MAKE) --no-print-directory test-wide PG=15 PG_CONFIG=
	@scripts/fuzz lint

lint: ## rustfmt, clippy and shellcheck
	@scripts/lint

test-unit: ## only the plain Rust tests, which need no server
	@scripts/test unit $(FILTER) $(ARGS)

test-pg: ## the plain Rust tests and those that run inside a backend
	@scripts/test pg $(FILTER)

test-server: ## the tests with several connections to a real server
	@scripts/test server $(FILTER) $(ARGS)

test-tools: ## the tests of the throwaway cluster and of the benchmark
	@scripts/test tools $(FILTER) $(ARGS)

test-demo: ## the demo, without a terminal
	@scripts/scratch examples/demo/run </dev/null

test-wide: ## the tests that need other servers, languages or a browser
	@scripts/test wide '$(FILTER)' $(ARGS)

soak: ## 20 minutes, or SOAK_SECONDS, of writers, DDL, kill -9 and a flaky receiver on a release build
	@SOAK_SECONDS=$(or $(SOAK_SECONDS),1200) PROFILE=$(or $(PROFILE),release) scripts/test wide soak --nocapture

fuzz: ## the statement and template parsers, for a minute each or FUZZ_SECONDS
	@scripts/fuzz $(FUZZ_SECONDS)

bench: ## a release build beside hand-written triggers
	@scripts/bench $(ARGS)

package: ## a .deb and a tarball of a release build, in target/packages
	@scripts/package

install: ## install a release build into the PostgreSQL of PG_CONFIG
	@scripts/install

clean: ## remove the builds and the private copies of PostgreSQL
	@scripts/clean
