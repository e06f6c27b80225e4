# `make lint` checks everything. `make tidy FILES=src/cell/init.c` and `make format` are its parts.

JOBS    ?= $(shell nproc)
tracked  = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
C_FILES  = $(call tracked,'*.c' '*.h')
FILES   ?= $(C_FILES)

.PHONY: tidy format

format:
	clang-format -i $(FILES)

tidy: $(SKELETONS)
	@printf '%s\n' $(filter-out bpf/%,$(filter %.c,$(FILES))) | \
	    xargs -r -P$(JOBS) -I{} clang-tidy --quiet {} -- $(DEFS) -fno-caret-diagnostics
	@printf '%s\n' $(filter bpf/%.c,$(FILES)) | \
	    xargs -r -P$(JOBS) -I{} clang-tidy --quiet {} -- $(BPF_FLAGS) -fno-caret-diagnostics
