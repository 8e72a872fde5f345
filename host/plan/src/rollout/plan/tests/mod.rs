mod moments;
mod oracle;
mod properties;
mod world;
