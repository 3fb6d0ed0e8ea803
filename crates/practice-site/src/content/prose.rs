//! Made-up Chinese prose. Every character is in GBK too.

use fastrand::Rng;

const SURNAMES: [&str; 10] = ["林", "沈", "顾", "陆", "叶", "苏", "江", "白", "钟", "温"];
const GIVEN_NAMES: [&str; 11] =
    ["小满", "听澜", "望舒", "知秋", "远山", "青禾", "长川", "拾光", "晚舟", "见月", "南星"];
const TIMES: [&str; 8] =
    ["天刚亮", "雨停以后", "到了黄昏", "三更时分", "第二天一早", "开春那日", "起风的时候", "过了晌午"];
const PLACES: [&str; 9] = ["芦花渡", "青石桥", "落雁滩", "白鹭洲", "望江楼", "杏花村", "云梦泽", "听雨亭", "古井巷"];
const DEEDS: [&str; 7] = ["捞起", "寻见", "修好", "借来", "藏下", "送还", "认出"];
const THINGS: [&str; 8] = ["旧渔网", "琉璃灯", "无字书", "铜罗盘", "红鲤鱼", "乌篷船", "竹斗笠", "青瓷碗"];
const ENDINGS: [&str; 8] = [
    "，众人都说是个好兆头。",
    "，心里却还惦记着上游的事。",
    "，笑道：“这一趟总算没有白来。”",
    "，水面上的雾便慢慢散了。",
    "，谁也想不到后来会派上用场。",
    "，便问船家：“前面还有多远？”",
    "，远处正好传来几声钟响。",
    "，于是收拾行囊，又往东去了。",
];

fn pick<'a>(random: &mut Rng, words: &[&'a str]) -> &'a str {
    words[random.u32(..words.len() as u32) as usize]
}

/// A person's name. Any 110 numbers in a row give different ones.
pub fn name(number: u64) -> String {
    [SURNAMES[(number % 10) as usize], GIVEN_NAMES[(number % 11) as usize]].concat()
}

/// A short title.
pub fn title(seed: u64) -> String {
    let random = &mut Rng::with_seed(seed);
    [pick(random, &PLACES), pick(random, &DEEDS), pick(random, &THINGS)].concat()
}

/// A chapter's heading, with its number.
pub fn heading(number: u64) -> String {
    format!("第{number}回 {}", title(number))
}

/// Paragraphs of about 170 characters each.
pub fn paragraphs(seed: u64, count: usize) -> Vec<String> {
    let random = &mut Rng::with_seed(seed);
    let sentence: [&[&str]; 10] =
        [&TIMES, &["，"], &SURNAMES, &GIVEN_NAMES, &["在"], &PLACES, &DEEDS, &["了"], &THINGS, &ENDINGS];
    let mut paragraph = || sentence.iter().cycle().take(5 * sentence.len()).map(|words| pick(random, words)).collect();
    (0..count).map(|_| paragraph()).collect()
}
