//! A login form with a CSRF token, and the paged orders behind it. It guards nothing, so it keeps no secrets.

use super::paged;
use crate::content::{self, ORDERS};
use crate::message::{Reply, Request};

const USER: &str = "reader";
const PASSWORD: &str = "practice";
const SESSION: &str = "reader-is-in";
const ORDERS_PER_PAGE: u64 = 10;

/// A new token each time, in the form and in a cookie.
pub(super) fn form(complaint: &str) -> Reply {
    let token = format!("{:016x}", fastrand::u64(..));
    let body = format!(
        "<h1>登录</h1>\n<p class=\"error\">{complaint}</p>\n<form method=\"post\" action=\"/login\">\n\
         <input type=\"hidden\" name=\"csrf\" value=\"{token}\">\n\
         <input name=\"user\" placeholder=\"{USER}\"> <input name=\"password\" type=\"password\" placeholder=\"{PASSWORD}\">\n\
         <button>登录</button></form>"
    );
    Reply::page("登录", &body).header("set-cookie", &format!("csrf={token}; Path=/"))
}

pub(super) fn log_in(request: &Request) -> Reply {
    let sent = |name, value| request.form(name).is_some_and(|given| given == value);
    if !request.cookie("csrf").is_some_and(|token| sent("csrf", token)) {
        Reply::status(403)
    } else if sent("user", USER) && sent("password", PASSWORD) {
        Reply::see_other("/orders").header("set-cookie", &format!("session={SESSION}; Path=/; HttpOnly"))
    } else {
        form("用户名或密码不对")
    }
}

pub(super) fn orders(request: &Request) -> Option<Reply> {
    if request.cookie("session") != Some(SESSION) {
        return Some(Reply::see_other("/login"));
    }
    let (orders, _) = paged(request, ORDERS, ORDERS_PER_PAGE)?;
    let row = |n| format!("<tr><td>A{n:04}<td>{}<td>¥1,{:03}.50\n", content::title(n), n * 20);
    let link = |page| format!("<a href=\"?page={page}\">{page}</a> ");
    let body = format!(
        "<p class=\"user\">{USER}</p>\n<table id=\"orders\"><thead><tr><th>订单<th>商品<th>金额</thead>\n{}</table>\n\
         <nav class=\"pages\">{}</nav>",
        orders.map(row).collect::<String>(),
        (1..=ORDERS.div_ceil(ORDERS_PER_PAGE)).map(link).collect::<String>(),
    );
    Some(Reply::page("我的订单", &body))
}
