exports.slug = (title) => title.replace(" ", "-");
