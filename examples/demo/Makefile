# An ordinary makefile, which knows nothing of Relink.

PARTS = 200
CFLAGS = -g -ffunction-sections -fdata-sections
LDFLAGS = -Wl,--gc-sections
OBJECTS := main.o $(patsubst %,part%.o,$(shell seq $(PARTS)))

.SUFFIXES:
demo: $(OBJECTS)
	$(CC) $(LDFLAGS) -o $@ $^

objects: $(OBJECTS)

main.o: main.c
	$(CC) $(CFLAGS) -c $<

part%.o: part.c
	$(CC) $(CFLAGS) -DPART=$* -c $< -o $@
