# `make` builds build/static/calculator, and `make SPLIT=1` build/split/calculator. `make test` tests it.

MAIN    := cli
MODULES := expression operand operators

OUT := build/$(if $(SPLIT),split,static)
CFLAGS ?= -g
override CPPFLAGS += -MMD -MP -isystem "$(shell relink print include-dir)"
vpath %.c src tests

all: $(OUT)/calculator
.PHONY: all tests test
.SECONDARY:
.DELETE_ON_ERROR:

$(OUT)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(if $(SPLIT),-fPIC) -c $< -o $@

ifdef SPLIT
# Whatever uses modules depends on their interface files, whose dates move only when the symbols
# change, and not on the libraries. --as-needed would drop the library of the empty src/overrides.c, and
# any module that only adds to lists.
interfaces = $(patsubst %,$(OUT)/%.interface,overrides $1)
libraries = -L$(OUT) -Wl,-rpath,'$$ORIGIN',--no-as-needed,--no-allow-shlib-undefined $(addprefix -l,overrides $1)
TESTS := $(OUT)/libcalculator_tests.so

$(OUT)/lib%.so: $(OUT)/%.o
	$(CC) $(LDFLAGS) -shared $^ -o $@

# The stamp records that the library has been looked at, which the interface file's date cannot.
$(OUT)/%.stamp: $(OUT)/lib%.so
	@sh "$$(relink print cmake-dir)/interface.sh" $< $(OUT)/$*.interface && touch $@
$(OUT)/%.interface: $(OUT)/%.stamp ;

# The shell has no code: the start-up files find `main` in a library.
$(OUT)/calculator: $(call interfaces,$(MAIN) $(MODULES))
	$(CC) $(LDFLAGS) $(call libraries,$(MAIN) $(MODULES)) -o $@

$(TESTS): $(OUT)/calculator_tests.o $(call interfaces,$(MODULES))
	$(CC) $(LDFLAGS) -shared -Wl,-z,defs $< $(call libraries,$(MODULES)) -o $@
else
TESTS := $(OUT)/calculator_tests

$(OUT)/calculator: $(OUT)/$(MAIN).o $(MODULES:%=$(OUT)/%.o)
	$(CC) $(LDFLAGS) $^ -o $@

$(TESTS): $(OUT)/calculator_tests.o $(OUT)/test_main.o $(MODULES:%=$(OUT)/%.o)
	$(CC) $(LDFLAGS) $^ -o $@
endif

tests: $(TESTS)
test: $(TESTS)
	relink test $<

-include $(wildcard $(OUT)/*.d)
