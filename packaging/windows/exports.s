// A DLL that marks no export exports everything, and with Zig that includes the atexit that every DLL has.
.section .drectve
.ascii " -exclude-symbols:atexit"
