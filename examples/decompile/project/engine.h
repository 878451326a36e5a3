/* The declarations that the whole binary is built with. */
extern signed char level;
extern short offset;
extern unsigned int seed;
extern int score;
extern int heights[64];
