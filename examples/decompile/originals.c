/* The source that the agents are to recover. A blank line separates the functions. */

int twice(int x) { return x * 2; }

int low_byte(int x) { return x & 255; }

int scale(int x) { return (x * 25) >> 12; }

int larger(int a, int b) { return a > b ? a : b; }

void add_score(int points) { score += points * 10; }

int level_index(void) { return (unsigned char)level + 3; }

int shifted(int x) { return x + (unsigned short)offset; }

int clamp(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

unsigned next_random(void) { seed = seed * 1664525 + 12345; return seed >> 16; }

int height_at(int x) { return x >= 0 && x < 64 ? heights[x] : -1; }

int count_bits(unsigned x) { int n = 0; while (x) { x &= x - 1; n++; } return n; }

int length(const char *text) { int n = 0; while (text[n]) n++; return n; }

int common_divisor(int a, int b) { while (b) { int rest = a % b; a = b; b = rest; } return a; }

int is_leap(int year) { return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0); }

int highest(void) {
    int best = 0;
    for (int i = 1; i < 64; i++) if (heights[i] > heights[best]) best = i;
    return best;
}

int parse_number(const char *text) {
    int sign = 1, value = 0;
    if (*text == '-') { sign = -1; text++; }
    while (*text >= '0' && *text <= '9') value = value * 10 + *text++ - '0';
    return sign * value;
}

int search(const int *values, int count, int wanted) {
    int low = 0, high = count - 1;
    while (low <= high) {
        int middle = low + (high - low) / 2;
        if (values[middle] == wanted) return middle;
        if (values[middle] < wanted) low = middle + 1; else high = middle - 1;
    }
    return -1;
}

unsigned checksum(const unsigned char *bytes, int count) {
    unsigned sum = ~0u;
    for (int i = 0; i < count; i++) {
        sum ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) sum = sum & 1 ? (sum >> 1) ^ 0xEDB88320u : sum >> 1;
    }
    return ~sum;
}

void sort(int *values, int count) {
    for (int i = 1; i < count; i++) {
        int moving = values[i], j = i;
        while (j > 0 && values[j - 1] > moving) { values[j] = values[j - 1]; j--; }
        values[j] = moving;
    }
}

int pack_runs(const char *in, int count, char *out) {
    int written = 0;
    for (int i = 0; i < count;) {
        int run = 1;
        while (i + run < count && run < 127 && in[i + run] == in[i]) run++;
        out[written++] = run;
        out[written++] = in[i];
        i += run;
    }
    return written;
}

void erode(int rounds) {
    while (rounds-- > 0)
        for (int i = 1; i < 63; i++) {
            int slope = heights[i] * 2 - heights[i - 1] - heights[i + 1];
            if (slope > level) { heights[i] -= slope / 3; heights[i + 1] += slope / 5; score++; }
            else if (slope < -level) heights[i] += offset;
        }
}

void draw_line(char *screen, int x, int y, int to_x, int to_y) {
    int across = to_x > x ? to_x - x : x - to_x, down = to_y > y ? y - to_y : to_y - y;
    int step_x = x < to_x ? 1 : -1, step_y = y < to_y ? 1 : -1, error = across + down;
    for (;;) {
        if (x >= 0 && x < 80 && y >= 0 && y < 25) screen[y * 80 + x] = level;
        if (x == to_x && y == to_y) break;
        int doubled = 2 * error;
        if (doubled >= down) { error += down; x += step_x; }
        if (doubled <= across) { error += across; y += step_y; }
    }
}
