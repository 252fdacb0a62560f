"""How a yes, a no and a courtesy are written in languages other than English.

A word that can also decline, such as the Japanese いいです, is left out.
"""

# ruff: noqa: RUF001 (letters of other scripts look like Latin ones)

from typing import NamedTuple


class LanguagePhrases(NamedTuple):
    """One language's phrases. Each field lists them with commas between them."""

    yes: str
    no: str
    courtesy: str


LANGUAGES = {
    "Arabic": LanguagePhrases("نعم, أجل, اجل, موافق, موافقة, أوافق, أؤكد", "لا, كلا", "شكرا, شكراً, من فضلك, لو سمحت"),
    "Bengali": LanguagePhrases("হ্যাঁ, জি হ্যাঁ", "না", "ধন্যবাদ"),
    "Chinese": LanguagePhrases(
        "是, 是的, 对, 对的, 對, 對的, 好, 好的, 可以, 确认, 確認, 我确认, 我確認, 确定, 確定, 同意, 我同意, 没问题, "
        "沒問題, 没错, 沒錯, 请继续, 請繼續",
        "不, 不是, 不要, 不用, 不用了, 不了, 不行, 否",
        "谢谢, 謝謝, 谢谢你, 謝謝你, 谢谢您, 多谢, 麻烦了, 麻烦你了",
    ),
    "Czech": LanguagePhrases("ano, áno, potvrzuji, souhlasím", "ne", "prosím, děkuji, díky"),
    "Danish, Norwegian, Swedish": LanguagePhrases("ja, javisst", "nej, nei", "tack, takk, gärna, gjerne"),
    "Dutch": LanguagePhrases(
        "ja, jazeker, akkoord, ga je gang, dat klopt", "nee", "graag, alstublieft, bedankt, dank u"
    ),
    "Finnish": LanguagePhrases("kyllä, joo", "ei", "kiitos"),
    "French": LanguagePhrases(
        "oui, ouais, d'accord, bien sûr, je confirme, allez-y, vas-y, c'est ça, c'est bien ça, c'est correct, "
        "tout à fait, absolument, exactement",
        "non",
        "merci, merci beaucoup, merci bien, s'il vous plaît, s'il vous plait, s'il te plaît, svp, parfait",
    ),
    "German": LanguagePhrases(
        "ja, jawohl, genau, einverstanden, in ordnung, ich bestätige, bestätigt, das stimmt, richtig, natürlich",
        "nein, lieber nicht",
        "bitte, danke, danke schön, dankeschön, vielen dank, gerne, gern, perfekt",
    ),
    "Greek": LanguagePhrases("ναι, βεβαίως, εντάξει", "όχι", "παρακαλώ, ευχαριστώ"),
    "Hebrew": LanguagePhrases("כן, מאשר, מאשרת", "לא", "בבקשה, תודה"),
    "Hindi": LanguagePhrases(
        "हाँ, हां, जी हाँ, जी हां, हाँ जी, हां जी, ठीक है, haan, ji haan", "नहीं, nahi", "कृपया, धन्यवाद, शुक्रिया"
    ),
    "Hungarian": LanguagePhrases("igen", "nem", "kérem, köszönöm"),
    "Indonesian, Malay": LanguagePhrases(
        "iya, setuju, benar, lanjutkan", "tidak, jangan", "silakan, tolong, terima kasih"
    ),
    "Italian": LanguagePhrases(
        "sì, si, certo, va bene, confermo, d'accordo, esatto, procedi, proceda, procedi pure",
        "no",
        "grazie, grazie mille, per favore, perfetto",
    ),
    "Japanese": LanguagePhrases(
        "はい, ええ, お願いします, おねがいします, そうです, 進めてください, 承知しました",
        "いいえ, いや, やめてください",
        "ありがとう, ありがとうございます, どうも, よろしく",
    ),
    "Korean": LanguagePhrases(
        "네, 예, 맞아요, 맞습니다, 좋아요, 진행해 주세요", "아니요, 아니오", "감사합니다, 부탁합니다, 부탁드립니다"
    ),
    "Persian": LanguagePhrases("بله, آره", "نه, خیر", "لطفا, لطفاً, ممنون"),
    "Polish": LanguagePhrases("tak, potwierdzam, zgadzam się", "nie", "proszę, poproszę, dziękuję"),
    "Portuguese": LanguagePhrases(
        "sim, claro, confirmo, pode ser, pode prosseguir, isso mesmo, com certeza",
        "não, nao",
        "por favor, obrigado, obrigada, muito obrigado, muito obrigada, perfeito",
    ),
    "Romanian": LanguagePhrases("da, de acord", "nu", "vă rog, te rog, mulțumesc"),
    "Russian": LanguagePhrases(
        "да, конечно, подтверждаю, согласен, согласна, верно, всё верно", "нет", "пожалуйста, спасибо"
    ),
    "Spanish": LanguagePhrases(
        "sí, si, claro, claro que sí, de acuerdo, vale, adelante, confirmo, lo confirmo, correcto, por supuesto, hazlo",
        "no",
        "por favor, gracias, muchas gracias, perfecto",
    ),
    "Thai": LanguagePhrases("ใช่, ตกลง, ยืนยัน", "ไม่, ไม่ใช่", "ครับ, ค่ะ, ขอบคุณ"),
    "Turkish": LanguagePhrases("evet, tamam, onaylıyorum", "hayır", "lütfen, teşekkürler, teşekkür ederim"),
    "Ukrainian": LanguagePhrases("так, підтверджую, згоден, згодна", "ні", "будь ласка, дякую"),
    "Vietnamese": LanguagePhrases("vâng, đồng ý, đúng vậy", "không", "cảm ơn, làm ơn"),
}
