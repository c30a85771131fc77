//! The colours of reports on a terminal.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

/// A style for each role in a report. The default is no styling at all.
///
/// ```
/// let heading = toyprof::palette::Palette::default().heading;
/// assert_eq!(format!("{heading}Functions{heading:#}"), "Functions");
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    /// Titles and column names.
    pub heading: Style,
    /// What costs most, or got worse.
    pub hot: Style,
    /// What needs a second look.
    pub warning: Style,
    /// What got better.
    pub good: Style,
    /// What matters least.
    pub faint: Style,
}

impl Palette {
    /// Colours if `stream` is a terminal that takes them and `NO_COLOR` is not set.
    pub fn for_stream(stream: &impl RawStream) -> Self {
        if AutoStream::choice(stream) == ColorChoice::Never {
            return Self::default();
        }
        Self {
            heading: Style::new().bold(),
            hot: AnsiColor::Red.on_default(),
            warning: AnsiColor::Yellow.on_default(),
            good: AnsiColor::Green.on_default(),
            faint: Style::new().dimmed(),
        }
    }
}
