BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin:/sbin
# The tests start cvs hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo:
	@scripts/setup demo
	$(BIN)/cvs demo --out out/demo

test:
	@scripts/setup test
	$(BIN)/pytest -m "not alone" -n 2 --dist loadfile --no-loadscope-reorder
	$(BIN)/pytest -m alone

lint:
	@scripts/setup test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
