//! Pictures, video segments and filler bytes.

use std::sync::LazyLock;

use bytes::Bytes;
use fastrand::Rng;

const WIDTH: u32 = 160;
const HEIGHT: u32 = 100;

/// A PNG of hills under a sun, different for each number.
pub fn picture(number: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(number);
    let (sun_x, sun_y) = (random.u32(20..WIDTH - 20), random.u32(15..40));
    let hills = [55.0, 70.0, 85.0].map(|level| (level, random.f32() * 6.0, 12.0 + random.f32() * 20.0));
    let ridges: Vec<[u32; 3]> = (0..WIDTH)
        .map(|x| hills.map(|(level, phase, span)| (level + 8.0 * (phase + x as f32 / span).sin()) as u32))
        .collect();
    let mut pixels = Vec::new();
    for y in 0..HEIGHT {
        pixels.extend((0..WIDTH).zip(&ridges).map(|(x, ridges)| match ridges.iter().rposition(|&top| y >= top) {
            Some(hill) => 2 + hill as u8,
            None => u8::from(x.abs_diff(sun_x).pow(2) + y.abs_diff(sun_y).pow(2) < 100),
        }));
    }
    let shades = [170..=240, 230..=255, 110..=170, 60..=120, 10..=70];
    let palette = shades.into_iter().flat_map(|shade| [(); 3].map(|()| random.u8(shade.clone()))).collect();
    encode(palette, &pixels).expect("the pixels fit the header, and memory takes any write")
}

fn encode(palette: Vec<u8>, pixels: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}

/// MPEG-TS padding packets that carry the segment's number. They have the container's form, but nothing to play.
pub fn video_segment(number: u64) -> Vec<u8> {
    [&[0x47, 0x1f, 0xff, 0x10], number.to_be_bytes().repeat(23).as_slice()].concat().repeat(100)
}

/// Random bytes of a prime length, so that a range put in the wrong place shows.
pub(crate) fn noise() -> Bytes {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut bytes = vec![0; 262_139];
        Rng::with_seed(0).fill(&mut bytes);
        bytes
    });
    Bytes::from_static(&NOISE)
}
