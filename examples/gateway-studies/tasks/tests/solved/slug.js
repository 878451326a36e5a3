exports.slug = (title) => title.trim().toLowerCase().replace(/\s+/g, "-");
